package group

import (
	"maps"
	"sync"
	"time"

	"skerry/storage"
)

// slowAnswer is the wait for an answer after which a member's session starts again.
const slowAnswer = 100 * time.Millisecond

type memberKey struct{ group, member string }

// waitingMembers counts each member's requests that have no answer yet. A member cannot
// heartbeat until it has that answer, so it must not lose its session to a slow disk.
type waitingMembers struct {
	mu       sync.Mutex
	requests map[memberKey]int
}

func (w *waitingMembers) add(key memberKey, requests int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.requests == nil {
		w.requests = map[memberKey]int{}
	}
	w.requests[key] += requests
	if w.requests[key] == 0 {
		delete(w.requests, key)
	}
}

func (w *waitingMembers) each(visit func(memberKey)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for key := range w.requests {
		visit(key)
	}
}

// keepSession keeps a member's session from ending until answered is called. Neither call may hold the lock.
func (c *Coordinator) keepSession(groupID, memberID string) (answered func()) {
	if memberID == "" {
		return func() {}
	}
	key, began := memberKey{groupID, memberID}, time.Now()
	c.waiting.add(key, 1)
	return func() {
		if time.Since(began) >= slowAnswer {
			c.mu.LockAtOnce()
			c.renewSession(time.Now(), key)
			c.mu.Unlock()
		}
		c.waiting.add(key, -1)
	}
}

// renewSession needs the lock. It only puts a deadline off, so the timer may stay as it is.
func (c *Coordinator) renewSession(now time.Time, key memberKey) {
	c.classic.RenewSession(now, key.group, key.member)
	c.consumer.RenewSession(now, key.group, key.member)
}

// pendingGroups holds the groups whose members have changed in a commit that may not be durable yet.
// A heartbeat waits only for its own group's commit. It needs the coordinator's lock.
type pendingGroups struct {
	commits map[string]storage.Seq
	durable storage.Seq // as of the last add
}

func (p *pendingGroups) add(groupID string, seq, durable storage.Seq) {
	if p.commits == nil {
		p.commits = map[string]storage.Seq{}
	}
	if durable > p.durable {
		p.durable = durable
		maps.DeleteFunc(p.commits, func(_ string, seq storage.Seq) bool { return seq <= durable })
	}
	p.commits[groupID] = seq
}
