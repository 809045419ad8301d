package tiering

import (
	"bytes"
	"testing"

	"skerry/internal/base/bucket"
	"skerry/storage"
)

// interrupted is a box with a round to do that has every kind of step, and what its logs hold.
type interrupted struct {
	*box
	busy, quiet    storage.LogID
	before, wanted map[storage.LogID][]byte
}

func prepareRound(w *world) *interrupted {
	b := w.newBox()
	r := &interrupted{box: b, busy: b.create(bounded), quiet: b.create(bounded)}
	doomed := b.create(bounded)
	b.write(doomed, 2, 30_000)
	r.before = map[storage.LogID][]byte{r.busy: b.write(r.busy, 1, 100), r.quiet: b.write(r.quiet, 1, 100)}
	ok(w, b.round())
	b.apply(func(c *storage.Change) { c.Delete(b.store.Log(doomed)) })
	r.wanted = map[storage.LogID][]byte{
		r.busy:  append(bytes.Clone(r.before[r.busy]), b.write(r.busy, 18, 60_000)...),
		r.quiet: append(bytes.Clone(r.before[r.quiet]), b.write(r.quiet, 1, 100)...),
	}
	return r
}

// run goes through an upload and the collection that follows it, and stops at the first failure.
func (r *interrupted) run() {
	for i := 0; i < 3 && r.round() == nil; i++ {
	}
	r.segmentBytes()
}

// verify checks that the bucket has one state or the other, and that the box then gets all of the newer there.
func (r *interrupted) verify(b *box) {
	mirror := r.newMirror()
	ok(r, mirror.round())
	state := r.before
	if mirror.store.Log(r.quiet).Bounds().End == 2 {
		state = r.wanted
	}
	mirror.wantLog(r.busy, state[r.busy])
	b.settle()
	r.wantTidyBucket()
	ok(r, mirror.round())
	for id, want := range r.wanted {
		b.wantLog(id, want)
		mirror.wantLog(id, want)
	}
}

func TestAFailureAtEachRequestOfAnUploadLosesNothing(t *testing.T) {
	for _, fate := range []string{"killed after", "reply lost", "killed before", "refused"}[:sized(2, 4)] {
		t.Run(fate, func(t *testing.T) {
			for step, reached := 1, true; reached; step++ {
				inWorld(t, uint64(step), func(w *world) {
					r, count := prepareRound(w), 0
					w.bucket.SetFault(func(bucket.Op, string) (before, after error) {
						if count++; count < step {
							return nil, nil
						}
						if count == step && (fate == "killed after" || fate == "reply lost") {
							return nil, errOutage
						}
						return errOutage, nil
					})
					r.run()
					w.bucket.SetFault(nil)
					reached = count >= step
					b := r.box
					if fate == "killed before" || fate == "killed after" {
						b = b.powerCut()
					}
					r.verify(b)
				})
			}
		})
	}
}

func TestAPowerCutAtEachWriteOfAnUploadLosesNothing(t *testing.T) {
	for step, reached := 1, true; reached; step += sized(3, 1) {
		inWorld(t, uint64(step), func(w *world) {
			r := prepareRound(w)
			r.segmentBytes()
			cut := r.disk.Steps() + step
			r.disk.CutPowerAt(cut)
			r.run()
			reached = r.disk.Steps() >= cut
			r.verify(r.powerCut())
		})
	}
}

func TestAnAbandonedLargeUploadIsCleanedUp(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		b := w.newBox()
		id := b.create(storage.LogConfig{})
		ok(t, b.round())
		b.write(id, 90, 100_000)
		puts := 0
		w.bucket.SetFault(func(op bucket.Op, _ string) (_, _ error) {
			if op == bucket.OpPut {
				puts++
			}
			if puts > 2 {
				return errOutage, nil
			}
			return nil, nil
		})
		wantMention(t, b.round(), errOutage.Error())
		w.bucket.SetFault(nil)
		if len(must(w.site.Unfinished(w.Context(), ""))) == 0 {
			t.Fatal("no upload was left unfinished")
		}
		b.powerCut().settle()
		w.wantTidyBucket()
	})
}
