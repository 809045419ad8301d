package simulation

import (
	"slices"

	"skerry/internal/coordinator/txn/state"
	"skerry/storage"
)

const maxInFlight = 5

// A producer is idempotent. It sends each write again until it hears that it is stored.
type producer struct {
	actor
	id        state.Producer // the zero value until it has one
	sequences map[*partition]int32
	unheard   []*write
}

func (p *producer) act(b *box) {
	if p.id.ID == 0 {
		p.id, p.sequences, p.unheard = state.Producer{ID: b.store.NewID()}, map[*partition]int32{}, nil
	}
	for n := p.random.IntN(3); n >= 0 && len(p.unheard) < maxInFlight; n-- {
		p.unheard = append(p.unheard, p.newWrite(pick(p.random, p.partitions...), p.id, p.sequences, nil))
	}
	p.flush(b)
}

// flush sends all before it waits for any. From some reply on, the connection may lose them.
func (p *producer) flush(b *box) {
	var replies []storage.Appended
	for _, write := range p.unheard {
		var stored storage.Appended
		var err error
		p.wait(func() { stored, err = write.appendTo(b) })
		if !p.succeeded("a write", err) {
			if p.faults.diskIsFull && b.isUp() {
				p.counts[fullDisk]++
			}
			break
		}
		replies = append(replies, stored)
		if oneIn(p.random, 2) {
			p.wait(func() { b.store.Commit(stored.Seq, nil) })
		}
	}
	heard, lost := 0, false
	for i, stored := range replies {
		var err error
		p.wait(func() { err = b.store.Wait(p.ctx, stored.Seq) })
		if !p.succeeded("a write", err) {
			break
		}
		p.acknowledge(p.unheard[i], stored.Offset, stored.Duplicate)
		if lost = lost || oneIn(p.random, 8); !lost {
			heard++
		}
	}
	p.unheard = p.unheard[heard:]
}

func (w *write) appendTo(b *box) (storage.Appended, error) {
	return b.logOf(w.to).Append(slices.Clone(w.batch), b.clock.Now())
}

// finish gets all its writes acknowledged, and at least one new one.
func (p *producer) finish(b *box) {
	heardAll := func() bool {
		p.flush(b)
		return len(p.unheard) == 0
	}
	if p.id.ID != 0 {
		p.eventually("a retry", heardAll)
	}
	p.act(b)
	p.eventually("a write", heardAll)
}
