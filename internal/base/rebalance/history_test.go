package rebalance

import (
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"skerry/internal/base/clip"

	"github.com/google/go-cmp/cmp"
)

func at(seconds int) time.Time { return time.Unix(1_800_000_000+int64(seconds), 0) }

func TestARebalanceGathersEventsUntilItEnds(t *testing.T) {
	var l Log
	joined, left := Event{Time: at(0), Cause: Joined}, Event{Time: at(1), Cause: Left}
	l.Add("g", joined)
	l.Add("g", left)
	l.End("g", at(3), 7)
	l.Add("g", left)
	want := []Rebalance{
		{Started: at(0), TookSeconds: new(3.0), Generation: new(int32(7)), Events: []Event{joined, left}},
		{Started: at(1), Events: []Event{left}},
	}
	if diff := cmp.Diff(want, l.Report("g").Rebalances); diff != "" {
		t.Error(diff)
	}
}

func TestTheOldestIsForgottenFirst(t *testing.T) {
	var l Log
	for i := range 100 {
		for j := range 40 {
			l.Add("g", Event{Time: at(i), Cause: Left, Reason: fmt.Sprint(j)})
		}
		l.End("g", at(i), int32(i))
	}
	kept := l.Report("g").Rebalances
	r := kept[0]
	if len(kept) != 20 || *r.Generation != 80 || r.Omitted != 24 || r.Events[0].Reason != "0" ||
		r.Events[1].Reason != "25" {
		t.Errorf("kept %d rebalances, from %+v", len(kept), r)
	}

	long := strings.Repeat("é", 20_000)
	for i := range 5000 {
		l.Add(fmt.Sprint(i), Event{Cause: Left, Reason: long, Member: Member{ID: long + "-end"}})
	}
	e := l.Report("4999").Rebalances[0].Events[0]
	if len(e.Reason) > clip.MaxBytes || !utf8.ValidString(e.Reason) || !strings.HasSuffix(e.ID, "-end") {
		t.Errorf("kept %+v", e)
	}
	if l.bytes > maxBytes || len(l.Report("g").Rebalances) > 0 {
		t.Errorf("%d bytes are held, and %d rebalances of the oldest group", l.bytes, len(l.Report("g").Rebalances))
	}
	for id := range l.groups {
		l.Forget(id)
	}
	if l.bytes != 0 || l.recent.Len() != 0 {
		t.Errorf("%d bytes and %d groups are left", l.bytes, l.recent.Len())
	}
}

func TestSlowPollsAreToldFromOrdinaryDepartures(t *testing.T) {
	event := func(seconds int, cause Cause, connection uint64, instance, reason string) Event {
		return Event{
			Time: at(seconds), Cause: cause, Reason: reason,
			Member: Member{InstanceID: instance, MaxPollMillis: 300_000, Connection: connection, Since: at(0)},
		}
	}
	for name, c := range map[string]struct {
		first, second Event
		want          [2]Evidence
	}{
		"Java says so": {
			event(300, Left, 1, "", "consumer poll timeout has expired."), event(310, Joined, 1, "", ""),
			[2]Evidence{Reported},
		},
		"back on its connection": {event(300, Left, 1, "", ""), event(310, Joined, 1, "", ""), [2]Evidence{Inferred}},
		"restarted":              {event(300, Left, 1, "", ""), event(310, Joined, 2, "", ""), [2]Evidence{}},
		"left too early":         {event(299, Left, 1, "", ""), event(310, Joined, 1, "", ""), [2]Evidence{}},
		"gave another reason": {
			event(300, Left, 1, "", "unsubscribed"), event(310, Joined, 1, "", ""), [2]Evidence{},
		},
		"connection not known": {event(300, Left, 0, "", ""), event(310, Joined, 0, "", ""), [2]Evidence{}},
		"was suspended":        {event(300, SessionExpired, 1, "", ""), event(310, Joined, 1, "", ""), [2]Evidence{}},
		"static, paused": {
			event(300, Paused, 1, "i", ""), event(310, Restarted, 1, "i", ""), [2]Evidence{Inferred},
		},
		"static, expired": {
			event(345, SessionExpired, 1, "i", ""), event(350, Joined, 1, "i", ""), [2]Evidence{Inferred},
		},
		"static, back in time": {
			event(0, Joined, 1, "i", ""), event(310, Restarted, 1, "i", ""), [2]Evidence{1: Inferred},
		},
		"static, retrying":  {event(0, Joined, 1, "i", ""), event(10, Restarted, 1, "i", ""), [2]Evidence{}},
		"static, restarted": {event(0, Joined, 1, "i", ""), event(310, Restarted, 2, "i", ""), [2]Evidence{}},
		"did not rejoin": {
			event(0, Joined, 2, "", ""), event(300, MissedRejoin, 1, "", ""), [2]Evidence{1: Inferred},
		},
	} {
		var l Log
		l.Add("g", c.first)
		l.Add("g", c.second)
		events := l.Report("g").Rebalances[0].Events
		if got := [2]Evidence{events[0].SlowPoll, events[1].SlowPoll}; got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
