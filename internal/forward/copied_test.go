package forward_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"skerry/internal/forward"
	"skerry/internal/forward/localstore"
	"skerry/internal/health"
	"skerry/internal/testkit/badlink"
)

const events = `topics = ["events"]`

// image stops a node, and returns a copy of its directory.
func (n *node) image() string {
	n.t.Helper()
	must(n.t, n.Close())
	dir := filepath.Join(n.t.TempDir(), "image")
	must(n.t, os.CopyFS(dir, os.DirFS(n.dir)))
	return dir
}

// flash starts a new box from an image.
func flash(t *testing.T, image string) *node {
	t.Helper()
	n := newNode(t, "")
	must(t, os.Remove(n.configFile()))
	must(t, os.CopyFS(n.dir, os.DirFS(image)))
	n.start()
	return n
}

func numbered(prefix string, count int) (values []string) {
	for i := range count {
		values = append(values, fmt.Sprint(prefix, i))
	}
	return values
}

func (n *node) hasFinding(rule string) bool {
	return slices.ContainsFunc(n.report().Findings, func(f health.Finding) bool { return f.Rule == rule })
}

func (n *node) upstreamState(topic string, offset int) string {
	n.t.Helper()
	return n.trace(topic, offset).Upstreams[0].State
}

func TestTwoBoxesFromOneImageLoseNothingAndAreBothReported(t *testing.T) {
	for _, delivery := range []string{"exactly-once", "at-least-once"} {
		t.Run(delivery, func(t *testing.T) {
			centre := startCentre(t, "")
			golden := centre.startSite("north", fmt.Sprintf("%s\ndelivery = %q", events, delivery))
			golden.create("events", 1)
			golden.put("events", "shared")
			golden.awaitBacklog(0)
			image := golden.image()

			a := flash(t, image)
			a.put("events", numbered("a", 20)...)
			a.awaitBacklog(0)
			b := flash(t, image)
			b.put("events", numbered("b", 15)...)
			b.awaitBacklog(0)
			want := slices.Concat([]string{"shared"}, numbered("a", 20), numbered("b", 15))
			for i := range 4 {
				for name, box := range []*node{a, b} {
					want = append(want, fmt.Sprint("turn ", i, name))
					box.put("events", want[len(want)-1])
					box.awaitBacklog(0)
				}
			}
			centre.expect("north.events", want...)
			for _, box := range []*node{a, b} {
				box.awaitFinding("forward-shared-name", "Another box")
				same(t, box.verify(), nil)
			}
		})
	}
}

func TestADirectoryThatIsPutBackSendsExactlyWhatIsUnsent(t *testing.T) {
	// The later starts outnumber those whose positions the upstream keeps.
	for _, laterStarts := range []int{1, 7} {
		t.Run(fmt.Sprint(laterStarts), func(t *testing.T) {
			centre := startCentre(t, "")
			box := centre.startSite("north", events)
			box.create("events", 1)
			box.put("events", "sent")
			box.awaitBacklog(0)
			want := []string{"sent"}
			if laterStarts == 1 {
				centre.link.Set(badlink.State{Down: true})
				box.put("events", "unsent in the image")
				want = append(want, "unsent in the image")
			}
			image := box.image()
			centre.link.Set(badlink.State{})
			for _, value := range numbered("after the image ", laterStarts) {
				box.start()
				box.put("events", value, value)
				box.awaitBacklog(0)
				must(t, box.Close())
				want = append(want, value, value)
			}

			centre.link.Set(badlink.State{Down: true})
			back := flash(t, image)
			again := numbered("new ", 20)
			back.put("events", again...)
			back.restart()
			same(t, back.upstreamState("events", 2), health.Waiting)
			centre.link.Set(badlink.State{})
			centre.expect("north.events", append(want, again...)...)
			back.awaitFinding("forward-diverged", "put back")
			same(t, back.hasFinding("forward-shared-name"), false)
		})
	}
}

func TestManyStartsWithoutALinkRepeatNothingAndLeaveFewPositions(t *testing.T) {
	centre := startCentre(t, "")
	box := centre.startSite("north", events)
	box.create("events", 1)
	var want []string
	for i := range 20 {
		centre.link.Set(badlink.State{Down: 2 < i && i < 16})
		box.restart()
		want = append(want, fmt.Sprint(i))
		box.put("events", want[i])
		if i <= 2 || i >= 16 {
			box.awaitBacklog(0)
		}
	}
	centre.expect("north.events", want...)
	same(t, box.hasFinding("forward-diverged") || box.hasFinding("forward-shared-name"), false)

	must(t, box.Close())
	positionsTopic, live := forward.PositionsTopic("north"), map[string]bool{}
	end := &kgo.Record{Topic: positionsTopic, Key: []byte("run"), Value: []byte("end")}
	must(t, centre.client().ProduceSync(t.Context(), end).FirstErr())
	for _, r := range centre.readUntil(positionsTopic, "end") {
		live[string(r.Key)] = true
		if r.Value == nil {
			delete(live, string(r.Key))
		}
	}
	if len(live) > 6 {
		t.Errorf("the upstream keeps %q", slices.Sorted(maps.Keys(live)))
	}
}

func TestASectionThatComesBackRepeatsNothing(t *testing.T) {
	centre := startCentre(t, "")
	box := centre.startSite("north", events)
	box.create("events", 1)
	box.put("events", "a")
	box.awaitBacklog(0)
	box.configure(`site = "north"`)
	for _, value := range numbered("", 10) {
		box.restart()
		box.put("events", value)
	}
	box.configure(centre.siteConfig("north", events))
	must(t, box.Reload())
	centre.expect("north.events", append([]string{"a"}, numbered("", 10)...)...)
}

// A position of version 1 names no incarnation, so the records themselves are the evidence.
func TestAPositionOfTheFirstVersionCountsOnlyIfItsRecordsAreOurs(t *testing.T) {
	for name, c := range map[string]struct {
		upstream []string
		want     []string
	}{
		"ours":           {[]string{"a", "b"}, []string{"a", "b", "c"}},
		"another's":      {[]string{"x", "y"}, []string{"x", "y", "a", "b", "c"}},
		"beyond our end": {[]string{"w", "x", "y", "z"}, []string{"w", "x", "y", "z", "a", "b", "c"}},
	} {
		t.Run(name, func(t *testing.T) {
			centre, box := startCentre(t, ""), startNode(t, `site = "north"`)
			box.create("events", 1)
			box.put("events", "a", "b", "c")
			local := box.readCount("events", 3)
			centre.create("north.events", 1)
			centre.create(forward.PositionsTopic("north"), 1, "cleanup.policy=compact")
			topics, err := box.admin().ListTopics(t.Context(), "events")
			must(t, err)
			var records []*kgo.Record
			for i, value := range c.upstream {
				records = append(records, &kgo.Record{
					Topic: "north.events", Value: []byte(value), Timestamp: local[min(i, 2)].Timestamp,
					Headers: []kgo.RecordHeader{
						{Key: "skerry-site", Value: []byte("north")}, {Key: "skerry-topic", Value: []byte("events")},
						{Key: "skerry-partition", Value: []byte("0")},
						{Key: "skerry-offset", Value: fmt.Append(nil, i)},
					},
				})
			}
			records = append(records, &kgo.Record{
				Topic: forward.PositionsTopic("north"),
				Key:   fmt.Appendf(nil, "events/0/%s/north.events", localstore.IDText(topics["events"].ID)),
				Value: fmt.Appendf(nil, `{"version":1,"epoch":0,"offset":%d,"upstream_partition":0}`, len(c.upstream)),
			})
			must(t, centre.client().ProduceSync(t.Context(), records...).FirstErr())

			box.configure(centre.siteConfig("north", events))
			box.restart()
			box.awaitBacklog(0)
			box.restart()
			box.put("events", "d")
			centre.expect("north.events", append(c.want, "d")...)
		})
	}
}

func TestTraceDoesNotVouchForWhatAnotherFilterPassedOver(t *testing.T) {
	centre := startCentre(t, "")
	box := centre.startSite("north", events+"\nfilter = \"level=alarm\"")
	box.create("events", 1)
	box.put("events", "passed over")
	alarm := &kgo.Record{Topic: "events", Headers: []kgo.RecordHeader{{Key: "level", Value: []byte("alarm")}}}
	must(t, box.client().ProduceSync(t.Context(), alarm).FirstErr())
	centre.readCount("north.events", 1)
	box.awaitBacklog(0)
	same(t, box.verify(), nil)

	box.configure(centre.siteConfig("north", events))
	must(t, box.Reload())
	same(t, box.upstreamState("events", 0), health.Filtered)
	box.put("events", "later")
	box.awaitBacklog(0)
	same(t, []string{box.upstreamState("events", 0), box.upstreamState("events", 2)},
		[]string{health.Filtered, health.Sent})
	same(t, box.verify(), nil)
}
