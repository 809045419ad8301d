package forward_test

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"skerry/internal/forward"
	"skerry/internal/forward/setaside"
	"skerry/internal/health"
	"skerry/internal/testkit/badlink"
)

func (n *node) deleteTopics(topics ...string) {
	n.t.Helper()
	deleted, err := n.admin().DeleteTopics(n.t.Context(), topics...)
	must(n.t, err)
	must(n.t, deleted.Error())
}

func (n *node) losses() (all []string) {
	for _, l := range n.report().Losses {
		all = append(all, fmt.Sprint(l.Kind, " ", l.Topic, " ", l.Records))
	}
	slices.Sort(all)
	return all
}

// putBack starts a node that has been closed from an image.
func (n *node) putBack(image string) {
	must(n.t, os.RemoveAll(n.dir))
	must(n.t, os.CopyFS(n.dir, os.DirFS(image)))
	n.start()
}

func TestAnUpstreamThatLosesItsPositionsTooIsReported(t *testing.T) {
	positions := forward.PositionsTopic("north")
	for _, c := range []struct {
		name, rule, loss string
		deleted          []string
	}{
		{
			"wiped", "forward-topic-replaced", "upstream_topic_replaced north.events 2",
			[]string{"north.events", positions},
		},
		{"only positions", "forward-positions-lost", "upstream_positions_lost north.events 2", []string{positions}},
		{"put back", "forward-tail-lost", "upstream_tail_lost north.events 1", nil},
	} {
		for _, stopped := range []bool{false, true} {
			t.Run(fmt.Sprint(c.name, ", stopped: ", stopped), func(t *testing.T) {
				centre := startCentre(t, "")
				box := centre.startSite("north", events)
				box.create("events", 1)
				box.put("events", "a")
				box.awaitBacklog(0)
				early := centre.image()
				centre.start()
				box.put("events", "b")
				box.awaitBacklog(0)
				box.deleteBefore("events", 2)
				same(t, box.losses(), nil)

				centre.link.Set(badlink.State{Down: true})
				if stopped {
					must(t, box.Close())
				}
				if c.deleted == nil {
					must(t, centre.Close())
					centre.putBack(early)
				} else {
					centre.deleteTopics(c.deleted...)
				}
				centre.link.Set(badlink.State{})
				if stopped {
					box.start()
				}
				for _, value := range []string{"c", "d"} {
					box.put("events", value)
					box.awaitBacklog(0)
					box.awaitFinding(c.rule, "north.events")
					same(t, box.losses(), []string{c.loss})
					box.restart()
				}
			})
		}
	}
}

func TestOnlyWhatIsDeletedAfterForwardingBeganIsALoss(t *testing.T) {
	centre := startCentre(t, "")
	centre.link.Set(badlink.State{Down: true})
	box := startNode(t, `site = "north"`)
	box.create("events", 1)
	box.put("events", "a", "b", "c")
	box.deleteBefore("events", 1)
	box.configure(centre.siteConfig("north", events))
	box.restart()
	box.deleteBefore("events", 2)
	centre.link.Set(badlink.State{})
	box.restart()
	centre.expect("north.events", "c")
	same(t, box.losses(), []string{"deleted_unsent events 1"})
}

func TestWhatAFilterWithheldStaysWithheld(t *testing.T) {
	centre := startCentre(t, "")
	box := centre.startSite("north", events+"\nfilter = \"level=alarm\"")
	box.create("events", 1)
	level := func(value string) *kgo.Record {
		return &kgo.Record{
			Topic: "events", Value: []byte(value), Headers: []kgo.RecordHeader{{Key: "level", Value: []byte(value)}},
		}
	}
	box.send(level("alarm"))
	box.awaitBacklog(0)
	box.send(level("debug"), level("private"))
	box.awaitBacklog(0)

	centre.link.Set(badlink.State{Down: true})
	box.configure(centre.siteConfig("north", events+"\nfilter = \"level=alarm,debug\""))
	must(t, box.Reload())
	box.send(level("private"), level("debug"))
	box.configure(centre.siteConfig("north", events))
	centre.link.Set(badlink.State{})
	box.restart()
	box.put("events", "later")
	centre.expect("north.events", "alarm", "debug", "later")
	box.awaitBacklog(0)
	same(t, box.verify(), nil)

	must(t, box.Close())
	centre.deleteTopics("north.events")
	box.start()
	centre.expect("north.events", "alarm", "debug", "later")
}

func TestTheBacklogOfADeletedTopicIsReportedAfterARestart(t *testing.T) {
	centre := startCentre(t, "")
	box := centre.startSite("north", `pattern = ".*"`)
	box.create("events", 1)
	box.create("sent", 1)
	box.put("events", "a")
	box.put("sent", "a")
	box.awaitBacklog(0)
	centre.link.Set(badlink.State{Down: true})
	box.restart()
	box.put("events", "b", "c")
	box.deleteTopics("events", "sent")
	same(t, box.report().Forwarding.Routes[0].DroppedRecords, 2)

	box.configure(`site = "north"`)
	box.restart()
	same(t, box.losses(), []string{"deleted_with_topic events 2"})
	box.awaitFinding("forward-dropped", "Up to 2 records never reached")
	same(t, box.severityOf("forward-dropped"), health.Warning)
}

func TestAnUpstreamThatReplacesTimestampsGetsThemInAHeader(t *testing.T) {
	centre := startCentre(t, "")
	centre.create("north.events", 1, "message.timestamp.type=LogAppendTime", "max.message.bytes=600")
	box := centre.startSite("north", events+"\ncompression = \"none\"")
	box.create("events", 1)
	then := time.Now().Add(-48 * time.Hour)
	box.send(&kgo.Record{Topic: "events", Timestamp: then, Value: make([]byte, 1000)})
	box.send(&kgo.Record{Topic: "events", Timestamp: then})
	box.awaitBacklog(0)
	box.awaitFinding("forward-redated", "replaces every timestamp")
	centre.alter("north.events", "max.message.bytes", "10000")
	same(t, box.resend().Sent, 1)
	for _, r := range centre.readCount("north.events", 2) {
		same(t, header(r, "skerry-timestamp"), fmt.Sprint(then.UnixMilli()))
	}
	same(t, box.verify(), nil)
}

func TestDoctorExplainsWhatVerifyListsAfterRecordsAreGivenUp(t *testing.T) {
	centre := startCentre(t, "")
	centre.create("north.events", 1, "cleanup.policy=compact")
	box := centre.startSite("north", events)
	box.create("events", 1)
	box.put("events", "no key")
	box.awaitBacklog(0)
	box.deleteTopics(setaside.Topic)
	same(t, len(box.verify()), 1)
	box.restart()
	box.awaitFinding("forward-given-up", "events")
	box.deleteBefore("events", 1)
	same(t, box.verify(), nil)
	same(t, box.hasFinding("forward-given-up"), false)
}

func TestVerifyListsWhatOnlyTheUpstreamCompacts(t *testing.T) {
	centre := startCentre(t, "")
	centre.create("north.events", 1, "cleanup.policy=compact,delete")
	box := centre.startSite("north", events)
	box.create("events", 1)
	for _, value := range []string{"old", "new"} {
		box.send(&kgo.Record{Topic: "events", Key: []byte("key"), Value: []byte(value)})
	}
	box.awaitBacklog(0)
	same(t, box.verify(), nil)
	centre.deleteBefore("north.events", centre.readCount("north.events", 2)[1].Offset)
	same(t, box.verify(),
		[]string{`events/0 0-0 forward 1: removed by the compaction of upstream topic "north.events"`})
	same(t, box.resend().Sent, 0)
}
