package simulation

import (
	"cmp"
	"context"
	"maps"
	"time"

	"skerry/internal/base/bucket"
	"skerry/internal/testkit/memdisk"
	"skerry/protocol"
	"skerry/storage"
)

// restore replaces the box from the bucket. The old one may be dead, or still running.
func (w *world) restore() {
	w.trace.note("a restore begins")
	w.counts[restored]++
	old, alive := w.box, oneIn(w.random, 2)
	defer w.stop(old)
	reaches := old.reaches()
	w.freeDisk()
	if !alive {
		old.disk.CutPower()
		w.stop(old)
	}
	for tries := w.random.IntN(3); tries > 0; tries-- {
		w.box = w.newBox(memdisk.New(w.random.Uint64()))
		w.armCut(80)
		_ = w.tryRestore(reaches) // it can be run again
	}
	w.clearFaults()
	w.box = w.newBox(memdisk.New(w.random.Uint64()))
	err := w.tryRestore(reaches)
	w.promise(16, err == nil, "cannot restore: %v", err)
	w.boot(w.box.disk.Reboot())
	for _, p := range w.partitions {
		epoch := w.box.logOf(p).Bounds().Epoch
		w.promise(2, epoch > p.epoch, "a restore left %v at leader epoch %d", p, epoch)
		p.epoch, p.excused = epoch, min(p.excused, w.box.logOf(p).Bounds().Start)
	}
	if alive {
		w.wantFenced(old)
	}
	w.auditState()
	w.auditRecords()
}

// tryRestore follows server.Restore.
func (w *world) tryRestore(reaches time.Time) (err error) {
	b := w.box
	defer w.stop(b)
	w.wait(func() { err = b.adopt(w.ctx, w.faults.bucket) })
	if err != nil {
		return err
	}
	w.rewind(reaches)
	w.wait(func() {
		_, err = b.transactions.FenceAll(w.ctx)
		err = cmp.Or(err, b.tier.Sync(w.ctx))
	})
	return err
}

func (b *box) adopt(ctx context.Context, objects bucket.Bucket) error {
	if err := b.openClient(objects); err != nil {
		return err
	}
	claim, err := b.client.Claim(ctx, site)
	if err == nil {
		err = b.openStore(claim.Origin)
	}
	if err != nil {
		return err
	}
	b.store.PauseRetention()
	if err := claim.Restore(ctx, b.store, func(_, _ int64) {}); err != nil {
		return err
	}
	return b.openState(ctx)
}

// rewind has the model forget what the bucket was not sure to hold. All the clients start again.
func (w *world) rewind(reaches time.Time) {
	for _, t := range w.transactors {
		t.abandon()
		for _, x := range t.all {
			x.committed.forgetFrom(reaches)
		}
	}
	for _, p := range w.partitions {
		w.rewindPartition(p, reaches)
	}
	for _, p := range w.producers {
		p.id.ID = 0
	}
	for _, t := range w.operator.scratch {
		t.created.forgetFrom(reaches)
		t.deleted.forgetFrom(reaches)
	}
	w.consumer.commits.forgetFrom(reaches)
	w.consumer.rewind()
}

func (w *world) rewindPartition(p *partition, reaches time.Time) {
	w.promise(15, w.box.logOf(p) != nil, "%v is not restored", p)
	bounds := w.box.logOf(p).Bounds()
	p.ends.forgetFrom(reaches)
	p.trims.forgetFrom(reaches)
	w.promise(15, bounds.End >= p.ends.last(), "%v is restored up to %d, but the bucket was said to hold it up to %d",
		p, bounds.End, p.ends.last())
	p.trimAsked = min(p.trimAsked, bounds.Start)
	maps.DeleteFunc(p.at, func(offset int64, r *record) bool {
		if offset >= bounds.End && r != nil {
			r.refused = true
			if r.transaction != nil {
				w.settle(r.transaction, false)
			}
		}
		return offset >= bounds.End
	})
}

// bootACopy starts a second box from an image of the disk, after the first has gone on from it.
func (w *world) bootACopy() {
	w.clearFaults()
	image := w.box.disk.Reboot()
	w.restart(powerCut)
	w.producers[0].finish(w.box)
	w.awaitUpload()
	w.trace.note("a copy of the disk boots")
	clone := w.newBox(image)
	defer w.stop(clone)
	w.must("start a copy", func() error { return clone.start(w.ctx, w.faults.bucket) })
	w.wantFenced(clone)
}

// wantFenced gives a second box records to upload, and time to collect garbage. Any harm shows in the first box's
// audits.
func (w *world) wantFenced(b *box) {
	l := b.logOf(w.partitions[0])
	var stored storage.Appended
	w.must("write to the second box", func() (err error) {
		stored, err = l.Append(protocol.NewBatch(b.clock.Now(), protocol.Record{Value: noise[:100]}), b.clock.Now())
		if err != nil {
			return err
		}
		return b.store.Wait(w.ctx, stored.Seq)
	})
	w.pause(4 * uploadInterval)
	w.promise(15, b.tier.Status().Fenced, "a second box is not fenced")
	w.promise(15, !w.box.tier.Status().Fenced, "the prefix's own box is fenced")
	w.promise(15, l.Tiers().LocalStart <= stored.Offset, "a fenced box has dropped records that it could not upload")
	w.counts[secondBox]++
}
