package simulation

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"skerry/internal/base/bucket"
	"skerry/internal/health"
)

// A loss is of some objects, of which the box is not told.
type loss struct {
	at time.Time
	// localStarts is where each topic's records on the disk began at that time.
	localStarts map[string]int64
}

// loseObjects takes the newest object, whose records the disk still has, and some of any age.
func (l *siteYear) loseObjects() loss {
	lost := loss{at: time.Now(), localStarts: map[string]int64{}}
	for topic := range l.logs {
		lost.localStarts[topic] = l.box.topics.Topic(topic).Partition(0).Tiers().LocalStart
	}
	objects := slices.DeleteFunc(l.objects(), func(o bucket.Object) bool {
		return !strings.Contains(o.Key, "objects/")
	})
	for i, object := range objects {
		if i == len(objects)-1 || oneIn(l.random, 5) {
			l.trace.note("the bucket loses %s", object.Key)
			l.check("lose an object", l.bucket.Delete(l.ctx, object.Key))
			l.seen.lostObjects++
		}
	}
	return lost
}

// resolveLoss waits for the scrub, and accepts the gaps that it names. Only those records leave the model, so the day's
// restore shows whether all others have been uploaded again.
func (l *siteYear) resolveLoss(lost loss) {
	status := l.box.tier.Status()
	provenAt := func() time.Time { return *cmp.Or(status.Proof.ProvenAt, &time.Time{}) }
	for ; status.Proof.Problem == "" && !provenAt().After(lost.at); status = l.box.tier.Status() {
		time.Sleep(aging.uploadInterval)
		if time.Since(lost.at) > 20*time.Hour {
			l.Fatalf("the bucket has not been scrubbed since %v", provenAt())
		}
	}
	// The scrub may have found the loss at this very instant, and still be repairing it.
	onDisk := func(gap health.Unproven) bool { return strings.HasSuffix(gap.Reason, "but the disk has these records") }
	gaps := l.box.tier.Gaps()
	for found := time.Now(); slices.ContainsFunc(gaps, onDisk); status, gaps = l.box.tier.Status(), l.box.tier.Gaps() {
		time.Sleep(time.Second)
		if time.Since(found) > time.Minute {
			l.Fatalf("some of %+v have not been uploaded again", gaps)
		}
	}
	if status.Proof.Problem == "" {
		return
	}
	accepted, err := l.box.tier.AcceptGaps(l.ctx, nil, func(_, _ int64) {})
	l.check("accept the gaps", err)
	for _, gap := range accepted {
		covers := func(g health.Unproven) bool {
			return g.Topic == gap.Topic && g.Partition == gap.Partition && g.FirstOffset <= gap.FirstOffset &&
				gap.LastOffset <= g.LastOffset
		}
		if !slices.ContainsFunc(gaps, covers) {
			l.Fatalf("%+v is lost, but the scrub named %+v", gap, gaps)
		}
		l.forgetLostRecords(gap, lost)
	}
	if problem := l.box.tier.Status().Proof.Problem; problem != "" {
		l.Fatalf("with its gaps accepted, the bucket is still unproven: %s", problem)
	}
	l.auditRecords(l.box)
}

func (l *siteYear) forgetLostRecords(gap health.Unproven, lost loss) {
	for topic, expected := range l.logs {
		if topic != gap.Topic || gap.Partition != 0 {
			continue
		}
		if gap.LastOffset >= lost.localStarts[topic] {
			l.Fatalf("%+v of %s is lost, though the disk had it from %d on", gap, topic, lost.localStarts[topic])
		}
		before := len(expected.entries)
		expected.entries = slices.DeleteFunc(expected.entries, func(e entry) bool {
			return gap.FirstOffset <= e.offset && e.offset <= gap.LastOffset
		})
		l.seen.lostRecords += before - len(expected.entries)
		return
	}
	l.Fatalf("the broker's own state has lost %+v", gap)
}
