package storage

import (
	"testing"
	"testing/synctest"
	"time"

	"skerry/internal/base/clock"
	"skerry/internal/testkit/memdisk"
	"skerry/protocol"
)

const (
	week    = 7 * 24 * time.Hour
	decades = 3000 * week
)

var (
	today  = time.Date(2026, time.June, 1, 0, 0, 0, 0, time.UTC)
	in1970 = time.Unix(20, 0)
	// Retention is short, since fake time passes a tick at a time.
	pastProbation = LogConfig{Delete: true, RetentionBytes: -1, RetentionMillis: (75 * time.Minute).Milliseconds()}
)

// bootAt cuts the power, if there is a store, and opens one with a clock that shows the given time.
func bootAt(t *testing.T, s *Store, shows time.Time, config LogConfig) *Log {
	options := roomy(memdisk.New(1))
	if s != nil {
		options.FS = diskOf(s).Reboot()
		_ = s.Close()
	}
	options.Clock, options.ProducerExpiry = clock.Skewed(time.Until(shows)), 75*time.Minute
	if s = open(t, options); s.Log(CatalogLog) == nil {
		ok(t, apply(s, func(c *Change) { c.Create(CatalogLog, config) }))
	}
	s.Log(CatalogLog).Configure(config)
	return s.Log(CatalogLog)
}

func setClock(l *Log, to time.Time) { l.store.Clock().Step(to.Sub(l.store.Clock().Status().Shows)) }

func TestRetentionAndProducersOutliveWrongClocks(t *testing.T) {
	type events []func(*testing.T, *Log) *Log
	reboot := func(shows time.Time) func(*testing.T, *Log) *Log {
		return func(t *testing.T, l *Log) *Log { return bootAt(t, l.store, shows, pastProbation) }
	}
	step := func(to time.Time) func(*testing.T, *Log) *Log {
		return func(_ *testing.T, l *Log) *Log { setClock(l, to); return l }
	}
	for name, c := range map[string]struct {
		first, timestamp time.Time
		then             events
	}{
		"a step ahead and a power cut": {today, today, events{step(today.Add(week)), reboot(today.Add(week))}},
		"a step back":                  {today, today, events{step(today.Add(-week))}},
		"written in 1970":              {in1970, in1970, events{step(today), reboot(today)}},
		"a boot in 1970":               {today, today, events{reboot(in1970), step(today)}},
		"a boot decades ahead":         {today, today, events{reboot(today.Add(decades))}},
		"a timestamp decades ahead":    {today, today.Add(decades), nil},
		"a producer in 1970":           {today, in1970, nil},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				l := bootAt(t, nil, c.first, pastProbation)
				write(t, l, fromProducer(protocol.NewBatch(c.timestamp.UnixMilli(), protocol.Record{}), 7, 0, 0))
				for _, event := range c.then {
					l = event(t, l)
					time.Sleep(3 * time.Second)
				}
				time.Sleep(70 * time.Minute)
				if l.Bounds().Start != 0 || !l.KnowsProducer(7) {
					t.Fatalf("too soon, the bounds are %+v and the producers %v", l.Bounds(), l.Producers())
				}
				time.Sleep(20 * time.Minute)
				if l.Bounds().Start != 1 || l.KnowsProducer(7) {
					t.Fatalf("too late, the bounds are %+v and the producers %v", l.Bounds(), l.Producers())
				}
			})
		})
	}
}

func TestAWeekWithoutPowerCountsAfterAnHourAndWritesNothingMeanwhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := bootAt(t, nil, today, pastProbation)
		write(t, l, protocol.NewBatch(today.UnixMilli(), protocol.Record{}))
		l = bootAt(t, l.store, today.Add(week), pastProbation)
		time.Sleep(2 * time.Minute)
		before := l.store.options.FS.Stats()
		time.Sleep(56 * time.Minute)
		if after := l.store.options.FS.Stats(); l.Bounds().Start != 0 || after != before {
			t.Fatalf("the bounds are %+v, and the disk went from %+v to %+v", l.Bounds(), before, after)
		}
		time.Sleep(8 * time.Minute)
		if l.Bounds().Start != 1 {
			t.Fatalf("the bounds are %+v", l.Bounds())
		}
	})
}

func TestATombstoneOutlivesAStep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := bootAt(t, nil, today,
			LogConfig{Compact: true, SegmentBytes: 1, DeleteRetentionMillis: time.Hour.Milliseconds()})
		write(t, l, protocol.NewBatch(1000, protocol.Record{Key: []byte("gone")}), keyed("a", "v"), keyed("b", "v"))
		records := func() (count int32) {
			for _, b := range split(must(consume(l, 1<<20))) {
				count += b.Count()
			}
			return count
		}
		time.Sleep(time.Minute)
		setClock(l, today.Add(week))
		time.Sleep(50 * time.Minute)
		if records() != 3 {
			t.Fatalf("%d records are left too soon", records())
		}
		time.Sleep(15 * time.Minute)
		if records() != 2 {
			t.Fatalf("%d records are left in the end", records())
		}
	})
}
