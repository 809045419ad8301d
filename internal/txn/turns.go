package txn

import "hash/maphash"

// A turn is the sole right to act for some transactional ids. Its holder may wait for room
// on the disk, so it is a channel: simulated time cannot pass while anyone waits for a mutex.
type turn chan struct{}

type turns struct {
	seed   maphash.Seed
	byHash [256]turn
}

func newTurns() *turns {
	t := &turns{seed: maphash.MakeSeed()}
	for i := range t.byHash {
		t.byHash[i] = make(turn, 1)
	}
	return t
}

// take waits for an id's turn.
func (t *turns) take(id string) turn {
	taken := t.byHash[maphash.String(t.seed, id)%uint64(len(t.byHash))]
	taken <- struct{}{}
	return taken
}

func (t turn) end() { <-t }
