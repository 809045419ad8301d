package quota

import (
	"fmt"
	"testing"
	"time"
)

var start = time.Unix(1_800_000_000, 0)

func throttleOf(rates map[Entity]float64) *Throttle {
	t := new(Throttle)
	t.init(func() Window { return Window{11, time.Second} })
	t.rates.Store(&rates)
	return t
}

func TestAClientThatObeysAveragesItsRate(t *testing.T) {
	const rate, request = 100_000, 16_000
	a := throttleOf(map[Entity]float64{{User: byDefault}: rate}).For("User:a", "c")
	now, sent := start, 0
	for ; now.Sub(start) < time.Hour; sent += request {
		now = now.Add(time.Millisecond + a.Spend(now, request))
	}
	if average := float64(sent) / now.Sub(start).Seconds(); average < 0.95*rate || average > 1.05*rate {
		t.Errorf("it averaged %.0f bytes a second; want about %d", average, rate)
	}
}

func TestWhoSharesARate(t *testing.T) {
	for entity, want := range map[Entity][2]bool{ // with another client id, and as another user
		{User: byDefault}:                      {true, false},
		{ClientID: byDefault}:                  {false, true},
		{User: byDefault, ClientID: byDefault}: {false, false},
	} {
		throttle := throttleOf(map[Entity]float64{entity: 100})
		if delay := throttle.For("User:a", "c").Spend(start, 1500); delay != 5*time.Second {
			t.Errorf("%v: 15 seconds' worth in a window of 10 is throttled for %v", entity, delay)
		}
		got := [2]bool{throttle.For("User:a", "d").Spend(start, 1) > 0, throttle.For("User:b", "c").Spend(start, 1) > 0}
		if got != want {
			t.Errorf("%v: got %v; want %v", entity, got, want)
		}
	}
}

func TestOffer(t *testing.T) {
	a := throttleOf(map[Entity]float64{{User: byDefault}: 100}).For("User:a", "c")
	for i, step := range []struct {
		at, delay time.Duration
		bytes     int
		granted   bool
	}{
		{bytes: 600, granted: true},
		{bytes: 600, delay: 2 * time.Second},
		{bytes: 400, granted: true}, // what was held back did not count
		{at: 11 * time.Second, bytes: 5000, delay: 40 * time.Second, granted: true},
		{at: 12 * time.Second, bytes: 5000, delay: 90 * time.Second},
	} {
		if delay, granted := a.Offer(start.Add(step.at), step.bytes); delay != step.delay || granted != step.granted {
			t.Errorf("step %d: got %v and %v; want %+v", i, delay, granted, step)
		}
	}
}

func TestEndlessClientIDsShareAMeter(t *testing.T) {
	throttle := throttleOf(map[Entity]float64{{ClientID: byDefault}: 100})
	var delay time.Duration
	for i := range 2 * maxMeters {
		delay = throttle.For("User:a", fmt.Sprint(i)).Spend(start, 1)
	}
	if len(throttle.meters) > maxMeters+1 || delay == 0 {
		t.Errorf("there are %d meters, and the last client is throttled for %v", len(throttle.meters), delay)
	}
	throttle.For("User:a", "later").Spend(start.Add(time.Minute), 1)
	if len(throttle.meters) != 1 {
		t.Errorf("%d meters outlived their window", len(throttle.meters)-1)
	}
}

func TestMeasuringAllocatesNothing(t *testing.T) {
	for _, rates := range []map[Entity]float64{{}, {{ClientID: byDefault}: 1e9}} {
		throttle := throttleOf(rates)
		if allocs := testing.AllocsPerRun(100, func() { throttle.For("User:a", "c").Spend(start, 1) }); allocs > 0 {
			t.Errorf("with %d quotas, a request allocates %v times", len(rates), allocs)
		}
	}
}
