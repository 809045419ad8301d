package simulation

import (
	"context"
	"flag"
	"log/slog"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"testing"
	"testing/cryptotest"
	"testing/synctest"
	"time"

	"skerry/internal/base/bucket"
	"skerry/internal/base/clock"
	"skerry/internal/base/memory"
	"skerry/internal/testkit/membucket"
	"skerry/internal/testkit/memdisk"
	"skerry/storage"
)

const (
	day   = 24 * time.Hour
	month = 30 // days
	// week is how long Kafka's defaults keep unused offsets and transactional ids.
	week = 7 * day
	// lateness is how long after its time something may still be there, since the broker checks at intervals.
	lateness = 3 * time.Hour
	// firstLoss is a day by which records have left the disk.
	firstLoss = 3
)

var daysGoal = flag.Int("days", 0, "how many days of a site's life to simulate")

// aging keeps Kafka's retentions and expiries, and only checks them less often. Its limits are
// an eighth of the default, so its clients press on them as eight times as many would.
var aging = boxConfig{
	uploadInterval: 10 * time.Minute, // which brings a scrub twice a day
	store: storage.Options{
		JournalBytes: 2 << 20, TailBytes: 4 << 20, Tick: time.Minute, Scale: memory.Divide(16 << 20).Scale,
		Tuning: storage.Tuning{RetentionInterval: time.Hour, CleanerInterval: time.Hour},
	},
	broker: map[string]string{
		"transaction.abort.timed.out.transaction.cleanup.interval.ms": "600000",
		"offsets.retention.check.interval.ms":                         "7200000",
	},
}

// A siteYear simulates one site over many days. Its clients act one at a time and meet no fault, so each of their
// requests has to succeed.
type siteYear struct {
	*testing.T
	ctx    context.Context
	random *rand.Rand
	trace  *trace
	bucket *membucket.Bucket
	box    *box
	today  int
	yearModel
	// image is a copy of the disk from an earlier night.
	image *memdisk.Disk
	// diskBytes and bucketBytes have an entry for each day.
	diskBytes, bucketBytes []int64
	youngMemory            int64
}

func TestASiteAgesWell(t *testing.T) {
	days := 9
	if *daysGoal > 0 {
		days = *daysGoal
	} else if os.Getenv("SKERRY_SOAK") == "1" {
		days = 365
	}
	cryptotest.SetGlobalRandom(t, *firstSeed)
	synctest.Test(t, func(t *testing.T) {
		l := &siteYear{
			T: t, ctx: t.Context(), random: rand.New(rand.NewPCG(*firstSeed, 0)),
			trace: newTrace(), bucket: membucket.New(), yearModel: newYearModel(),
		}
		defer func() {
			l.box.stop()
			if t.Failed() {
				t.Logf("on day %d, after:\n%s", l.today, l.trace.last(40))
			}
		}()
		l.box = l.boot(memdisk.New(l.random.Uint64()))
		l.createTopics()
		for l.today = 1; l.today <= days; l.today++ {
			l.simulateDay(days)
		}
		t.Logf("%d days: %d producers, %d groups and %d transactional ids",
			days, l.seen.producers, l.seen.groups, l.seen.transactionalIDs)
		t.Logf("the bucket lost %d objects, which cost %d records", l.seen.lostObjects, l.seen.lostRecords)
		if days >= 3*month {
			l.wantNoGrowth()
			if l.seen.lostRecords == 0 {
				t.Error("no loss has reached beyond the disk")
			}
		}
	})
}

func (l *siteYear) simulateDay(days int) {
	midnight := time.Now().Add(day)
	l.trace.forget()
	if l.today == firstLoss || l.today > firstLoss && oneIn(l.random, 10) {
		lost := l.loseObjects()
		l.runWorkload()
		l.resolveLoss(lost)
	} else {
		l.runWorkload()
	}
	l.awaitUpload()
	l.night(days)
	l.auditState(l.box)
	l.restoreFromCopy()
	time.Sleep(time.Until(midnight))
	l.measureSizes()
	if l.today == 2*month {
		l.youngMemory = l.memory()
	}
}

func (l *siteYear) check(what string, err error) {
	l.Helper()
	if err != nil {
		l.Fatalf("cannot %s: %v", what, err)
	}
}

func (l *siteYear) newBox(disk *memdisk.Disk) *box {
	return &box{boxConfig: &aging, disk: disk, clock: clock.Skewed(toPresent), log: slog.New(l.trace)}
}

func (l *siteYear) boot(disk *memdisk.Disk) *box {
	b := l.newBox(disk)
	if err := b.start(l.ctx, l.bucket); err != nil {
		b.stop()
		l.Fatalf("cannot start: %v", err)
	}
	return b
}

// awaitUpload returns once the box says that the bucket holds all that has been done so far.
func (l *siteYear) awaitUpload() {
	asked := time.Now()
	for !l.box.reaches().After(asked) {
		time.Sleep(aging.uploadInterval)
		if time.Since(asked) > 3*aging.uploadInterval {
			l.Fatalf("nothing is uploaded: %v", l.box.tier.Status().Problem)
		}
	}
}

func (l *siteYear) objects() []bucket.Object {
	objects, err := l.bucket.List(l.ctx, "", "")
	l.check("list the bucket", err)
	return objects
}

func (l *siteYear) measureSizes() {
	total, free, err := l.box.disk.Space()
	l.check("measure the disk", err)
	var stored int64
	for _, object := range l.objects() {
		stored += object.Size
	}
	l.diskBytes, l.bucketBytes = append(l.diskBytes, total-free), append(l.bucketBytes, stored)
}

// memory restarts the box, and returns what that freed. The remaining heap is the disk, the bucket and the model.
func (l *siteYear) memory() int64 {
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // the second empties the pools
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	disk, before := l.box.disk, heap()
	l.box.stop()
	l.box = l.newBox(disk)
	freed := before - heap()
	l.box = l.boot(disk.Reboot())
	return freed
}

// wantNoGrowth compares the last days with the second month, by when all that expires has begun to.
func (l *siteYear) wantNoGrowth() {
	want := func(what string, young, old, slack int64) {
		l.Logf("%s: %d KiB in the second month, and %d KiB in the last", what, young>>10, old>>10)
		if old > young+young/10+slack {
			l.Errorf("the site takes more %s as it ages", what)
		}
	}
	median := func(days []int64) int64 { return slices.Sorted(slices.Values(days[len(days)-month:]))[month/2] }
	const pageCache = 2 << 20 // it is bounded, but takes months to fill
	want("memory", l.youngMemory, l.memory(), pageCache)
	want("disk", median(l.diskBytes[:2*month]), median(l.diskBytes), 0)
	want("bucket", median(l.bucketBytes[:2*month]), median(l.bucketBytes), 0)
}
