package retention

import (
	"log/slog"
	"testing"

	"skerry/internal/catalog"
	"skerry/internal/catalog/settings"
	"skerry/internal/testkit/memdisk"
	"skerry/storage"
)

const day = 86_400_000

// box is a broker's catalog on a disk that outlives restarts.
type box struct {
	*Guard
	t     *testing.T
	disk  *memdisk.Disk
	store *storage.Store
}

func newBox(t *testing.T, file settings.Values) *box {
	b := &box{t: t, disk: memdisk.New(1)}
	b.start(file)
	t.Cleanup(b.stop)
	return b
}

func (b *box) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

func (b *box) start(file settings.Values) {
	broker, err := settings.ParseBroker(file)
	b.must(err)
	b.store, err = storage.Open(storage.Options{FS: b.disk, JournalBytes: 1 << 20, TailBytes: 8 << 20})
	b.must(err)
	log := slog.New(slog.DiscardHandler)
	c, err := catalog.Open(b.store, broker, log)
	b.must(err)
	b.Guard, err = Open(c, log)
	b.must(err)
}

func (b *box) stop() {
	b.Close()
	b.store.Close()
}

func (b *box) restart(file settings.Values) {
	b.stop()
	b.start(file)
}

func (b *box) expect(millis int64, deletes bool, lost int) {
	b.t.Helper()
	got := b.catalog.Layers().Resolve(nil).Log
	if got.RetentionMillis != millis || got.Delete != deletes || len(b.Lost()) != lost {
		b.t.Errorf("got %d ms, delete %t, lost %v; want %d, %t and %d lost",
			got.RetentionMillis, got.Delete, b.Lost(), millis, deletes, lost)
	}
}

func TestOnlyALostSettingThatKeptMoreStays(t *testing.T) {
	type file = settings.Values
	long := file{"log.retention.ms": "180d"}
	for name, c := range map[string]struct {
		before, after file
		millis        int64
		deletes       bool
		lost          int
	}{
		"long":           {long, nil, 180 * day, true, 1},
		"in hours":       {file{"log.retention.hours": "240"}, nil, 10 * day, true, 1},
		"no limit":       {file{"log.retention.hours": "-7"}, nil, -1, true, 1},
		"short":          {file{"log.retention.ms": "1h"}, nil, 7 * day, true, 0},
		"set to default": {long, file{"log.retention.hours": "168"}, 7 * day, true, 0},
		"shortened":      {long, file{"log.retention.ms": "30d"}, 30 * day, true, 0},
		"compact":        {file{"log.cleanup.policy": "compact"}, nil, 7 * day, false, 1},
		"no policy":      {file{"log.cleanup.policy": ""}, nil, 7 * day, false, 1},
		"both policies":  {file{"log.cleanup.policy": "compact,delete"}, nil, 7 * day, true, 0},
		"set to delete": {
			file{"log.cleanup.policy": "compact"}, file{"log.cleanup.policy": "delete"}, 7 * day, true, 0,
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBox(t, c.before)
			for range 2 {
				b.restart(c.after)
				b.expect(c.millis, c.deletes, c.lost)
			}
		})
	}
}

func TestTheDefaultAppliesAfterAWeekOfRunning(t *testing.T) {
	long := settings.Values{"log.retention.ms": "180d"}
	b := newBox(t, long)
	b.restart(nil)
	b.countHour()
	b.restart(long) // which gives the next slip a whole week
	b.restart(nil)
	for range graceHours - 1 {
		b.countHour()
	}
	b.restart(nil)
	b.expect(180*day, true, 1)
	b.countHour()
	b.expect(7*day, true, 0)
	b.restart(nil)
	b.expect(7*day, true, 0)
}

func TestAnUnchangedFileCostsNoWriteAndNoTimer(t *testing.T) {
	for records, file := range []settings.Values{nil, {"log.retention.ms": "180d"}} {
		b := newBox(t, file)
		b.restart(file)
		if end := b.store.Log(storage.CatalogLog).Bounds().End; end != int64(records) || b.timer != nil {
			t.Errorf("%v: the catalog has %d records, and the timer is %v", file, end, b.timer)
		}
	}
}

func TestALostSettingStaysThoughNothingCanBeWritten(t *testing.T) {
	b := newBox(t, settings.Values{"log.retention.ms": "180d"})
	b.restart(nil)
	b.store.Close()
	b.countHour()
	b.expect(180*day, true, 1)
}
