package forward_test

import (
	"os"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"skerry/internal/forward"
	"skerry/internal/health"
	"skerry/internal/testkit/badlink"
)

const quickRetention = "site = \"north\"\n[kafka]\n\"log.retention.check.interval.ms\" = 20\n"

// awaitRetention returns once retention has checked every topic.
func (n *node) awaitRetention(sentinel string) {
	n.t.Helper()
	n.create(sentinel, 1, "retention.ms=1")
	for i := range int64(2) {
		n.put(sentinel, "x")
		n.awaitStart(sentinel, i+1)
	}
}

func TestAMistakeInTheSectionLosesNothing(t *testing.T) {
	for name, mistake := range map[string]func(own, other centre) string{
		"removed":      func(_, _ centre) string { return quickRetention },
		"other topics": func(own, _ centre) string { return own.siteConfig("north", `topics = ["event"]`) },
		"renamed": func(own, _ centre) string {
			return own.siteConfig("north", events+"\nrename = \"oops\"")
		},
		"another site":      func(own, _ centre) string { return own.siteConfig("south", events) },
		"pointed elsewhere": func(_, other centre) string { return other.siteConfig("north", events) },
	} {
		t.Run(name, func(t *testing.T) {
			own := startCentre(t, "")
			box := own.startSite("north", events)
			box.create("events", 1, "retention.ms=1")
			box.put("events", "sent")
			box.awaitBacklog(0)
			own.link.Set(badlink.State{Down: true})
			box.put("events", "waiting")
			box.configure(mistake(own, addCentre(t, "")))
			box.restart()
			own.link.Set(badlink.State{})
			box.put("events", "meanwhile")
			box.awaitFinding("forward-removed", "2 records unsent")
			box.restart()
			if len(box.report().Forwarding.Routes) > 0 {
				box.awaitBacklog(0)
			}
			box.awaitRetention("witness")

			box.configure(own.siteConfig("north", events))
			box.restart()
			box.put("events", "after")
			own.expect("north.events", "sent", "waiting", "meanwhile", "after")
		})
	}
}

func TestAReloadNeverForwardsUnderANameThatARestartWouldChange(t *testing.T) {
	centre := startCentre(t, "")
	centre.create("all", 1)
	box := startNode(t, "")
	box.create("events", 1)
	box.put("events", "a")
	box.configure(centre.siteConfig("north", events+"\nrename = \"all\""))
	if err := box.Reload(); err == nil {
		box.awaitBacklog(0)
	} else if !strings.Contains(err.Error(), "restart the broker") {
		t.Error(err)
	}
	box.restart()
	box.put("events", "b")
	centre.expect("all", "a", "b")
}

func TestRecordsOfARemovedSectionCanBeReleased(t *testing.T) {
	centre := startCentre(t, "")
	box := centre.startSite("north", events)
	box.create("events", 1, "retention.ms=1")
	box.configure(quickRetention)
	must(t, box.Reload())
	box.put("events", "a")
	var released []health.Orphan
	box.act("/api/release-unsent", &released)
	if len(released) != 1 || released[0].UnsentRecords != 1 {
		t.Errorf("released %+v", released)
	}
	box.awaitStart("events", 1)
	box.restart()
	same(t, box.report().Forwarding, nil)
}

func TestAnotherAddressOfTheSameUpstreamHoldsNothing(t *testing.T) {
	centre := startCentre(t, "")
	box := centre.startSite("north", events)
	box.create("events", 1, "retention.ms=1")
	box.put("events", "a")
	box.awaitBacklog(0)
	box.configure(strings.Replace(centre.siteConfig("north", events), centre.link.Addr(), centre.far, 1))
	must(t, box.Reload())
	box.put("events", "b")
	box.awaitStart("events", 2)
	centre.expect("north.events", "a", "b")
	same(t, box.hasFinding("forward-removed"), false)
}

func TestAnUpstreamTopicThatIsMadeAgainIsFilledAgain(t *testing.T) {
	for name, stopped := range map[string]bool{"while the box is off": true, "under a session": false} {
		t.Run(name, func(t *testing.T) {
			centre := startCentre(t, "")
			box := centre.startSite("north", events)
			box.create("events", 1)
			box.put("events", "a")
			box.restart()
			box.put("events", "b")
			box.awaitBacklog(0)
			if stopped {
				must(t, box.Close())
			}
			_, err := centre.admin().DeleteTopic(t.Context(), "north.events")
			must(t, err)
			if stopped {
				box.start()
			} else {
				centre.create("north.events", 1)
			}
			box.put("events", "c")
			centre.expect("north.events", "a", "b", "c")
			box.awaitFinding("forward-topic-replaced", "north.events")
			box.restart()
			box.put("events", "d")
			centre.expect("north.events", "a", "b", "c", "d")
			same(t, box.verify(), nil)
		})
	}
}

// The data partition loses its tail and the positions do not, as after an unclean election of one leader.
func TestATailThatTheUpstreamLosesIsSentAgain(t *testing.T) {
	for name, more := range map[string][]string{"at rest": nil, "with more to send": {"later"}} {
		t.Run(name, func(t *testing.T) {
			centre := startCentre(t, "")
			box := centre.startSite("north", events)
			box.create("events", 1)
			box.put("events", "a", "b")
			box.awaitBacklog(0)
			early := centre.image()
			centre.start()
			box.put("events", "c")
			box.restart()
			box.put("events", "d")
			positions := centre.read(forward.PositionsTopic("north"), func(all []*kgo.Record) bool {
				return strings.Contains(string(all[len(all)-1].Value), `"offset":4`)
			})
			box.awaitBacklog(0)
			centre.link.Set(badlink.State{Down: true})
			must(t, centre.Close())
			must(t, os.RemoveAll(centre.dir))
			must(t, os.CopyFS(centre.dir, os.DirFS(early)))
			centre.start()
			for _, r := range positions {
				centre.send(&kgo.Record{Topic: r.Topic, Key: r.Key, Value: r.Value})
			}
			centre.link.Set(badlink.State{})
			if more == nil {
				box.restart()
			}
			box.put("events", more...)
			centre.expect("north.events", append([]string{"a", "b", "c", "d"}, more...)...)
			box.awaitFinding("forward-tail-lost", "north.events")
			same(t, box.verify(), nil)
		})
	}
}
