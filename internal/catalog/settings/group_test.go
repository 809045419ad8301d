package settings

import (
	"os"
	"strings"
	"testing"
	"time"
)

func TestTheManualListsEveryGroupSetting(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/reference/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, s := range groupTable.all {
		row := "| " + code(s.name) + " | " + s.preset
		if !strings.Contains(string(manual), row) {
			t.Errorf("docs/reference/configuration.md lacks %q", row)
		}
	}
}

func TestAGroupsSettingsStayWithinBoundsThatHaveMoved(t *testing.T) {
	own := Values{
		"share.delivery.count.limit": "9", "share.auto.offset.reset": "by_duration:P1DT2H3M4.5S",
		"skerry.share.filter": " a = x=1, y ",
	}
	g := mustParse(t, Values{
		"group.share.max.delivery.count.limit": "6", "group.share.record.lock.duration.ms": "20s",
	}).
		ResolveGroup(own)
	if g.DeliveryLimit != 6 || g.LockDuration != 20*time.Second || g.StartAge.String() != "26h3m4.5s" ||
		g.Filter.Key+code(g.Filter.Values...) != "a`x=1`, `y`" {
		t.Errorf("got %+v", g)
	}
}

func TestAFilterThatWouldDropEveryRecordIsRefused(t *testing.T) {
	for _, filter := range []string{"region", "region=", "=north"} {
		err := CheckEachOfGroup(Values{"skerry.share.filter": filter})
		if err == nil || !strings.Contains(err.Error(), "region=north,south") {
			t.Errorf("%q: got %v", filter, err)
		}
	}
}
