package txn

import "sync"

// turns gives one request at a time the right to act for a transactional id.
// Its holder may wait for room on the disk, so no two ids share a turn.
type turns struct {
	mu    sync.Mutex
	ended sync.Cond
	taken map[string]struct{}
}

type turn struct {
	turns *turns
	id    string
}

func newTurns() *turns {
	t := &turns{taken: map[string]struct{}{}}
	t.ended.L = &t.mu
	return t
}

// take waits for an id's turn.
func (t *turns) take(id string) turn {
	t.mu.Lock()
	defer t.mu.Unlock()
	for {
		if _, taken := t.taken[id]; !taken {
			t.taken[id] = struct{}{}
			return turn{t, id}
		}
		t.ended.Wait()
	}
}

func (t *turns) isTaken(id string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	_, taken := t.taken[id]
	return taken
}

func (t turn) end() {
	t.turns.mu.Lock()
	defer t.turns.mu.Unlock()
	delete(t.turns.taken, t.id)
	t.turns.ended.Broadcast()
}
