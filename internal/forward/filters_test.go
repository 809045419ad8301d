package forward_test

import (
	"strings"
	"testing"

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
