package creators

import (
	"strconv"
	"testing"

	"skerry/internal/base/memory"
	"skerry/internal/health"
)

func TestTheChiefIsFoundAmongManyOthers(t *testing.T) {
	var tally Tally
	if top := tally.Top(memory.Offsets); top != nil {
		t.Errorf("nothing was made, but the chief is %+v", top)
	}
	for i := range 900 {
		n := strconv.Itoa(i)
		tally.Add(memory.Groups, "standing-"+n, "app", "10.0.1."+n)
		if i%3 == 2 {
			tally.Add(memory.Groups, "probe-"+n, "consumer-probe-"+n, "10.0.0.7")
		}
	}
	want := health.Creator{
		ClientID: "consumer-probe-899", Host: "10.0.0.7", Count: 300, Of: "groups", Latest: "probe-899",
	}
	if got := tally.Top(memory.Offsets); *got != want || len(tally.byKind[memory.Groups]) > maxPrograms {
		t.Errorf("the chief is %+v, want %+v", got, want)
	}
}
