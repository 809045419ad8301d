package txn

import "sync"

// idLocks has a lock for each transactional id. The holder may wait for room on the disk, so no two ids share a lock.
type idLocks struct {
	mu       sync.Mutex
	released sync.Cond
	held     map[string]struct{}
}

type idLock struct {
	ids *idLocks
	id  string
}

func newIDLocks() *idLocks {
	t := &idLocks{held: map[string]struct{}{}}
	t.released.L = &t.mu
	return t
}

// lock waits until no other request holds an id's lock, and takes it.
func (t *idLocks) lock(id string) idLock {
	t.mu.Lock()
	defer t.mu.Unlock()
	for {
		if _, held := t.held[id]; !held {
			t.held[id] = struct{}{}
			return idLock{t, id}
		}
		t.released.Wait()
	}
}

func (t *idLocks) isLocked(id string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	_, held := t.held[id]
	return held
}

func (t idLock) unlock() {
	t.ids.mu.Lock()
	defer t.ids.mu.Unlock()
	delete(t.ids.held, t.id)
	t.ids.released.Broadcast()
}
