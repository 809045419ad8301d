package simulation

import (
	"slices"
	"strings"
	"time"

	"skerry/storage"
	"skerry/tiering/internal/bucket"
	"skerry/tiering/internal/extent"
	"skerry/tiering/internal/tier"
)

// A loss is of some objects, of which the box is not told.
type loss struct {
	at time.Time
	// localStarts is where each topic's records on the disk began at that time.
	localStarts map[string]int64
}

// loseObjects takes the newest object, whose records the disk still has, and some of any age.
func (l *life) loseObjects() loss {
	lost := loss{at: time.Now(), localStarts: map[string]int64{}}
	for topic := range l.logs {
		lost.localStarts[topic] = l.box.topics.Topic(topic).Partition(0).Tiers().LocalStart
	}
	objects := slices.DeleteFunc(l.objects(), func(o bucket.Object) bool {
		return !strings.Contains(o.Key, extent.ObjectsFolder)
	})
	for i, object := range objects {
		if i == len(objects)-1 || oneIn(l.random, 5) {
			l.diary.note("the bucket loses %s", object.Key)
			l.check("lose an object", l.bucket.Delete(l.ctx, object.Key))
			l.seen.lostObjects++
		}
	}
	return lost
}

// settle waits for the scrub, and accepts the gaps that it names. Those alone leave the books,
// so the day's restore shows whether all the rest has been uploaded again.
func (l *life) settle(lost loss) {
	status := l.box.tier.Status()
	for ; status.Unproven == "" && !status.ProvenAt.After(lost.at); status = l.box.tier.Status() {
		if time.Sleep(aging.uploadInterval); time.Since(lost.at) > 20*time.Hour {
			l.Fatalf("the bucket has not been scrubbed since %v", status.ProvenAt)
		}
	}
	// The scrub may have found the loss at this very instant, and still be repairing it.
	onDisk := func(gap tier.Gap) bool { return gap.OnDisk }
	for found := time.Now(); slices.ContainsFunc(status.Gaps, onDisk); status = l.box.tier.Status() {
		if time.Sleep(time.Second); time.Since(found) > time.Minute {
			l.Fatalf("some of %+v have not been uploaded again", status.Gaps)
		}
	}
	if status.Unproven == "" {
		return
	}
	anyLog := func(storage.LogID) bool { return true }
	accepted, err := l.box.tier.AcceptGaps(l.ctx, time.Now(), anyLog, func(_, _ int64) {})
	l.check("accept the gaps", err)
	for _, gap := range accepted {
		covers := func(g tier.Gap) bool { return g.Log == gap.Log && g.First <= gap.First && gap.Last <= g.Last }
		if !slices.ContainsFunc(status.Gaps, covers) {
			l.Fatalf("%+v is lost, but the scrub named %+v", gap, status.Gaps)
		}
		l.writeOff(gap, lost)
	}
	if problem := l.box.tier.Status().Unproven; problem != "" {
		l.Fatalf("with its gaps accepted, the bucket is still unproven: %s", problem)
	}
	l.auditRecords(l.box)
}

func (l *life) writeOff(gap tier.Gap, lost loss) {
	for topic, book := range l.logs {
		if l.box.topics.Topic(topic).Partition(0).ID() != gap.Log {
			continue
		}
		if gap.Last >= lost.localStarts[topic] {
			l.Fatalf("%+v of %s is lost, though the disk had it from %d on", gap, topic, lost.localStarts[topic])
		}
		before := len(book.entries)
		book.entries = slices.DeleteFunc(book.entries, func(e entry) bool {
			return gap.First <= e.offset && e.offset <= gap.Last
		})
		l.seen.lostRecords += before - len(book.entries)
		return
	}
	l.Fatalf("the broker's own state has lost %+v", gap)
}
