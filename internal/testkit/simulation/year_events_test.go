package simulation

import (
	"time"

	"skerry/internal/coordinator/txn/state"
	"skerry/internal/testkit/memdisk"
	"skerry/protocol"
)

// night causes each event once in the first days, and then now and again. In the last third of the days the box stays
// up, so that a restart cannot hide a leak.
func (l *siteYear) night(days int) {
	harmless := []func(){l.bootAClone}
	events := append([]func(){l.cutPower, l.replaceBox, l.putImageBack}, harmless...)
	switch {
	case l.today <= len(events):
		events[l.today-1]()
	case !oneIn(l.random, 6):
	case l.today > days*2/3:
		pick(l.random, harmless...)()
	default:
		pick(l.random, events...)()
	}
}

// cutPower also takes an image of the disk.
func (l *siteYear) cutPower() {
	l.trace.note("power fails")
	old := l.box
	l.image = old.disk.Reboot()
	old.stop()
	l.box = l.boot(old.disk.Reboot())
	l.produceOnce(ledgerTopic)
	l.awaitUpload()
}

// replaceBox restores the site while its old box still runs.
func (l *siteYear) replaceBox() {
	l.trace.note("the box is replaced")
	old := l.box
	defer old.stop()
	l.restore()
	l.wantFenced(old)
}

func (l *siteYear) restore() {
	b := l.newBox(memdisk.New(l.random.Uint64()))
	defer b.stop()
	l.check("restore", b.adopt(l.ctx, l.bucket))
	_, err := b.transactions.FenceAll(l.ctx)
	l.check("fence the producers", err)
	l.check("upload", b.tier.Sync(l.ctx))
	b.stop()
	l.box = l.boot(b.disk.Reboot())
	for _, c := range l.checkpoints[max(len(l.checkpoints)-3, 0):] {
		if _, err := l.box.transactions.End(l.ctx, c.Claim, c.commit); err == nil {
			l.Fatalf("%v is not fenced by a restore", c.Producer)
		}
	}
	l.checkpoints, l.standing = nil, state.NoProducer
	l.auditRecords(l.box)
}

// putImageBack overwrites the disk with an old image. The box must leave the bucket alone until it is restored.
func (l *siteYear) putImageBack() {
	l.trace.note("an old image is put back")
	l.box.stop()
	l.box = l.boot(l.image.Reboot())
	l.wantFenced(l.box)
	l.box.stop()
	l.restore()
}

func (l *siteYear) bootAClone() {
	l.trace.note("a clone boots")
	clone := l.boot(l.image.Reboot())
	defer clone.stop()
	l.wantFenced(clone)
}

// wantFenced gives a box a record to upload, and time to collect garbage. Any harm shows in the next restore.
func (l *siteYear) wantFenced(b *box) {
	batch := protocol.NewBatch(b.clock.Now(), protocol.Record{Key: []byte{0}, Value: []byte("from a fenced box")})
	stored, err := b.topics.Topic(ledgerTopic).Partition(0).Append(batch, b.clock.Now())
	l.check("write to a second box", err)
	l.check("write to a second box", b.store.Wait(l.ctx, stored.Seq))
	time.Sleep(3 * aging.uploadInterval)
	if status := b.tier.Status(); !status.Fenced {
		l.Fatalf("a second box is not fenced: %v", status.Problem)
	}
}
