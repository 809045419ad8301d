package forward_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"skerry/internal/badlink"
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
