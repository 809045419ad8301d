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
var aging = build{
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

// A life is one site's, over many days. Its clients take turns, and no fault
// meets them, so each of their requests has to succeed.
type life struct {
	*testing.T
	ctx    context.Context
	random *rand.Rand
	diary  *diary
	bucket *membucket.Bucket
	box    *box
	today  int
	books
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
		l := &life{
			T: t, ctx: t.Context(), random: rand.New(rand.NewPCG(*firstSeed, 0)),
			diary: newDiary(), bucket: membucket.New(), books: newBooks(),
		}
		defer func() {
			if l.box.stop(); t.Failed() {
				t.Logf("on day %d, after:\n%s", l.today, l.diary.last(40))
			}
		}()
		l.box = l.boot(memdisk.New(l.random.Uint64()))
		l.createTopics()
		for l.today = 1; l.today <= days; l.today++ {
			l.liveADay(days)
		}
		t.Logf("%d days: %d producers, %d groups and %d transactional ids",
			days, l.seen.producers, l.seen.groups, l.seen.transactionalIDs)
		t.Logf("the bucket lost %d objects, which cost %d records", l.seen.lostObjects, l.seen.lostRecords)
		if days >= 3*month {
			l.wantLevel()
			if l.seen.lostRecords == 0 {
				t.Error("no loss has reached beyond the disk")
			}
		}
	})
}

func (l *life) liveADay(days int) {
	midnight := time.Now().Add(day)
	l.diary.forget()
	if l.today == firstLoss || l.today > firstLoss && oneIn(l.random, 10) {
		lost := l.loseObjects()
		l.workADay()
		l.settle(lost)
	} else {
		l.workADay()
	}
	l.awaitUpload()
	l.night(days)
	l.auditState(l.box)
	l.rehearseRestore()
	time.Sleep(time.Until(midnight))
	if l.weigh(); l.today == 2*month {
		l.youngMemory = l.memory()
	}
}

func (l *life) check(what string, err error) {
	l.Helper()
	if err != nil {
		l.Fatalf("cannot %s: %v", what, err)
	}
}

func (l *life) newBox(disk *memdisk.Disk) *box {
	return &box{build: &aging, disk: disk, clock: clock.Skewed(toPresent), log: slog.New(l.diary)}
}

func (l *life) boot(disk *memdisk.Disk) *box {
	b := l.newBox(disk)
	if err := b.start(l.ctx, l.bucket); err != nil {
		b.stop()
		l.Fatalf("cannot start: %v", err)
	}
	return b
}

// awaitUpload returns once the box says that the bucket holds all that has been done so far.
func (l *life) awaitUpload() {
	asked := time.Now()
	for !l.box.reaches().After(asked) {
		if time.Sleep(aging.uploadInterval); time.Since(asked) > 3*aging.uploadInterval {
			l.Fatalf("nothing is uploaded: %v", l.box.tier.Status().Problem)
		}
	}
}

func (l *life) objects() []bucket.Object {
	objects, err := l.bucket.List(l.ctx, "", "")
	l.check("list the bucket", err)
	return objects
}

func (l *life) weigh() {
	total, free, err := l.box.disk.Space()
	l.check("measure the disk", err)
	var stored int64
	for _, object := range l.objects() {
		stored += object.Size
	}
	l.diskBytes, l.bucketBytes = append(l.diskBytes, total-free), append(l.bucketBytes, stored)
}

// memory restarts the box, and returns what that freed. The rest of the heap is the disk, the bucket and the books.
func (l *life) memory() int64 {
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

// wantLevel compares the end of a life with its second month, by when all that expires has begun to.
func (l *life) wantLevel() {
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
