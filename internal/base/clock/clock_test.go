package clock

import (
	"bytes"
	"log/slog"
	"math"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

const (
	oneDay  = 24 * time.Hour
	month   = 30 * oneDay
	decades = 70 * 365 * oneDay
)

var (
	today  = time.Date(2026, time.June, 1, 0, 0, 0, 0, time.UTC)
	unset  = time.Unix(20, 0)
	future = today.Add(decades)
)

// box runs a clock through boots, in fake time.
type box struct {
	*Clock
	t   *testing.T
	log bytes.Buffer
}

func onBox(t *testing.T, name string, firstBoot time.Time, test func(b *box)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			b := &box{t: t}
			b.boot(firstBoot)
			test(b)
		})
	})
}

func (b *box) boot(shows time.Time) {
	var saved []byte
	if b.Clock != nil {
		saved = b.Save()
	}
	b.Clock = Skewed(time.Until(shows))
	b.Resume(saved, 0, slog.New(slog.NewTextHandler(&b.log, nil)))
}

func (b *box) set(to time.Time) { b.Read(); b.Step(to.Sub(b.Status().Shows)); b.Read() }

func (b *box) run(d time.Duration) { time.Sleep(d); b.Read() }

func (b *box) wantAge(stamp int64, want time.Duration) {
	b.t.Helper()
	if got := span(b.Read().Age(stamp)); (got - want).Abs() > time.Second {
		b.t.Errorf("the stamp %s is %v old, want %v", date(stamp), got, want)
	}
}

func (b *box) wantDoubt(want Doubt) {
	b.t.Helper()
	if got := b.Status(); got.Doubt != want {
		b.t.Errorf("the status is %+v, want the doubt %q", got, want)
	}
}

func TestAStepAgesNothing(t *testing.T) {
	for name, to := range map[string]time.Time{
		"a month ahead": today.Add(month), "decades ahead": future, "a month back": today.Add(-month), "to 1970": unset,
	} {
		onBox(t, name, today, func(b *box) {
			before := b.Now()
			b.run(2 * time.Hour)
			b.set(to)
			b.run(time.Minute)
			after := b.Now()
			b.wantAge(before, 2*time.Hour+time.Minute)
			if b.Status().Doubt == "" || !strings.Contains(b.log.String(), "WARN") {
				b.t.Errorf("the step went unremarked: %s", &b.log)
			}
			b.run(10 * oneDay)
			b.boot(b.Status().Shows)
			b.run(2 * time.Hour)
			b.wantAge(before, 10*oneDay+4*time.Hour+time.Minute)
			b.wantAge(after, 10*oneDay+2*time.Hour)
		})
	}
}

func TestBoots(t *testing.T) {
	onBox(t, "after minutes", today, func(b *box) {
		old := b.Now()
		b.boot(today.Add(10 * time.Minute))
		b.wantAge(old, 10*time.Minute)
		b.wantDoubt("")
	})
	onBox(t, "after a month", today, func(b *box) {
		old := b.Now()
		b.boot(today.Add(month))
		fresh := b.Now()
		b.wantAge(old, 0)
		b.wantDoubt(Stopped)
		b.run(time.Hour)
		b.wantAge(old, month+time.Hour)
		b.wantAge(fresh, time.Hour)
		b.wantDoubt("")
	})
	for name, shows := range map[string]time.Time{
		"in 1970": unset, "where it stopped": today.Add(2 * time.Hour), "decades ahead": future,
	} {
		onBox(t, name+", until NTP says that a month has passed", today, func(b *box) {
			old := b.Now()
			b.run(2 * time.Hour)
			b.boot(shows)
			b.run(time.Minute)
			fresh := b.Now()
			b.run(9 * time.Minute)
			b.wantAge(old, 130*time.Minute)
			b.set(today.Add(month))
			b.wantAge(old, 130*time.Minute)
			b.run(time.Hour)
			b.wantAge(old, month+time.Hour)
			b.wantAge(fresh, 69*time.Minute)
			b.wantDoubt("")
		})
	}
	onBox(t, "decades ahead for good", today, func(b *box) {
		old := b.Now()
		b.boot(future)
		b.run(oneDay)
		b.wantDoubt(Jumped)
		b.run(month)
		b.wantAge(old, month+oneDay)
	})
	onBox(t, "a month ahead by mistake", today, func(b *box) {
		old := b.Now()
		b.boot(today.Add(month))
		b.run(30 * time.Minute)
		b.set(today.Add(30 * time.Minute))
		b.run(2 * time.Hour)
		b.wantAge(old, 150*time.Minute)
	})
	onBox(t, "first in 1970", unset, func(b *box) {
		old := b.Now()
		b.wantDoubt(Unset)
		b.run(time.Minute)
		b.set(today)
		b.run(oneDay)
		b.boot(today.Add(oneDay))
		b.run(oneDay)
		b.wantAge(old, 2*oneDay+time.Minute)
	})
	onBox(t, "always in 1970", unset, func(b *box) {
		old := b.Now()
		for range 200 {
			b.run(oneDay)
			b.boot(unset)
		}
		b.wantAge(old, 200*oneDay)
	})
	onBox(t, "for twenty minutes a day", today, func(b *box) {
		old := b.Now()
		for i := range 200 {
			b.run(20 * time.Minute)
			b.boot(today.Add(time.Duration(i+1) * oneDay))
		}
		if age := span(b.Read().Age(old)); age < 196*oneDay || age > 200*oneDay || len(b.Save()) > MaxSavedBytes {
			b.t.Errorf("after 200 days the age is %v, and the history has %d bytes", age, len(b.Save()))
		}
	})
}

func TestAJumpThatWasNotSaved(t *testing.T) {
	onBox(t, "from 1970", unset, func(b *box) {
		old, saved := b.Now(), b.Save()
		b.Clock = Skewed(time.Until(today))
		b.Resume(saved, today.UnixMilli(), slog.New(slog.DiscardHandler))
		b.run(oneDay)
		b.wantAge(old, oneDay)
	})
	onBox(t, "a month ahead", today, func(b *box) {
		old, saved := b.Now(), b.Save()
		b.Clock = Skewed(time.Until(today.Add(month)))
		b.Resume(saved, b.Now(), slog.New(slog.DiscardHandler))
		b.wantAge(old, 0)
		b.set(today)
		b.run(oneDay)
		b.wantAge(old, oneDay)
	})
	onBox(t, "a month of idleness", today, func(b *box) {
		old, saved := b.Now(), b.Save()
		b.Clock = Skewed(time.Until(today.Add(month)))
		b.Resume(saved, b.Now(), slog.New(slog.DiscardHandler))
		b.run(oneDay)
		b.wantAge(old, month+oneDay)
	})
}

func TestAMomentOutlastsAJump(t *testing.T) {
	onBox(t, "back", today, func(b *box) {
		stamp := b.Now()
		b.set(today.Add(-month))
		if age := b.At(stamp).Age(stamp); age != 0 {
			b.t.Errorf("a stamp is %d ms old at its own moment", age)
		}
	})
}

func TestRecordAge(t *testing.T) {
	want := func(b *box, timestamp time.Time, arrived int64, want time.Duration) {
		b.t.Helper()
		if got := span(b.Read().RecordAge(timestamp.UnixMilli(), arrived)); got != want {
			b.t.Errorf("a record of %v is %v old, want %v", timestamp, got, want)
		}
	}
	onBox(t, "by a right clock", today, func(b *box) {
		arrived := b.Now()
		b.run(time.Hour)
		want(b, today.Add(-month), arrived, month+time.Hour)
		for _, wrong := range []time.Time{future, unset, time.UnixMilli(-1), time.UnixMilli(math.MaxInt64)} {
			want(b, wrong, arrived, time.Hour)
		}
	})
	onBox(t, "by one that was stepped ahead", today, func(b *box) {
		b.set(today.Add(month))
		b.run(time.Minute)
		want(b, today.Add(time.Minute), b.Now(), 0)
	})
	onBox(t, "by one that has only ever been decades ahead", future, func(b *box) { want(b, today, b.Now(), 0) })
}

func TestClientsAreNotBlamed(t *testing.T) {
	want := func(b *box, before, after int64) {
		b.t.Helper()
		if gotBefore, gotAfter := b.Widen(math.MaxInt64, hour); gotBefore != before || gotAfter != after {
			b.t.Errorf("the limits are %d and %d, want %d and %d", gotBefore, gotAfter, before, after)
		}
	}
	onBox(t, "limits", today, func(b *box) {
		want(b, math.MaxInt64, hour)
		b.set(today.Add(-oneDay))
		want(b, math.MaxInt64, day+hour)
		b.boot(unset)
		want(b, math.MaxInt64, math.MaxInt64)
	})
	onBox(t, "deadlines", today, func(b *box) {
		b.set(today.Add(month))
		if got := b.ForDeadlines(); got != today.UnixMilli() {
			b.t.Errorf("after a step ahead, deadlines go by %s", date(got))
		}
		b.boot(unset)
		b.set(today.Add(2 * month))
		if got := b.ForDeadlines(); got != today.Add(2*month).UnixMilli() {
			b.t.Errorf("once the clock is set, deadlines go by %s", date(got))
		}
	})
}
