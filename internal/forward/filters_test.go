package forward_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"skerry/internal/testkit/badlink"
)

const onlyAlarms = "\nfilter = \"level=alarm\""

func TestWhatWasWithheldStaysWithheldAtAnotherAddress(t *testing.T) {
	centre := startCentre(t, "")
	box := centre.startSite("north", events+onlyAlarms)
	box.create("events", 1)
	box.put("events", "private")
	box.awaitBacklog(0)
	centre.link.Set(badlink.State{Down: true})
	box.put("events", "private too")
	box.configure(strings.Replace(centre.siteConfig("north", events), centre.link.Addr(), centre.far, 1))
	must(t, box.Reload())
	box.restart()
	centre.link.Set(badlink.State{})
	box.put("events", "later")
	centre.expect("north.events", "later")
}

func TestANewSectionTakesNoFilterFromOneThatStays(t *testing.T) {
	centre, other := startCentre(t, ""), addCentre(t, "")
	box := centre.startSite("north", events+onlyAlarms)
	box.create("events", 1)
	box.put("events", "a")
	box.configure(other.siteConfig("north", events) + centre.section() + events + onlyAlarms)
	must(t, box.Reload())
	box.put("events", "b")
	other.expect("north.events", "a", "b")
}

func TestAFilterThatMatchesNothingIsNoticed(t *testing.T) {
	centre := startCentre(t, "")
	box := centre.startSite("north", events+onlyAlarms)
	box.create("events", 1)
	box.put("events", slices.Repeat([]string{"plain"}, 100)...)
	box.awaitFinding("forward-filter-unmatched", "100 records")
	headers := []kgo.RecordHeader{{Key: "level", Value: []byte("alarm")}}
	alarm := &kgo.Record{Topic: "events", Value: []byte("fire"), Headers: headers}
	must(t, box.client().ProduceSync(t.Context(), alarm).FirstErr())
	centre.expect("north.events", "fire")
	box.put("events", "plain")
	box.awaitBacklog(0)
	same(t, box.report().Forwarding.Routes[0].UnmatchedRecords, 0)
}

func levelled(level string, key, value []byte) *kgo.Record {
	headers := []kgo.RecordHeader{{Key: "level", Value: []byte(level)}}
	return &kgo.Record{Topic: "events", Key: key, Value: value, Headers: headers}
}

func TestAWithheldTombstoneIsNoticed(t *testing.T) {
	centre := startCentre(t, "")
	box := centre.startSite("north", events+onlyAlarms)
	box.create("events", 1, "cleanup.policy=compact")
	key := []byte("k")
	box.send(levelled("alarm", key, []byte("fire")), &kgo.Record{Topic: "events", Key: key},
		levelled("debug", []byte("private"), nil), levelled("alarm", []byte("other"), []byte("last")))
	centre.expect("north.events", "fire", "last")
	box.awaitFinding("forward-filter-tombstones", "tombstone")
	same(t, box.report().Forwarding.Routes[0].WithheldTombstones, 1)
}

func TestABacklogThatANewFilterWithholdsIsNoticed(t *testing.T) {
	centre := startCentre(t, "")
	box := centre.startSite("north", events+onlyAlarms)
	box.create("events", 1)
	centre.link.Set(badlink.State{Down: true})
	box.send(levelled("alarm", nil, []byte("a")), levelled("debug", nil, []byte("b")),
		levelled("alarm", nil, []byte("c")))
	box.configure(centre.siteConfig("north", events+"\nfilter = \"level=typo\""))
	must(t, box.Reload())
	centre.link.Set(badlink.State{})
	box.awaitBacklog(0)
	box.configure(centre.siteConfig("north", events+onlyAlarms))
	must(t, box.Reload())
	box.awaitFinding("forward-filter-backlog", "filter")
	same(t, box.report().Forwarding.Routes[0].WithheldBacklog, 2)
}
