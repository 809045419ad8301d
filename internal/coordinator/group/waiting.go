package group

import (
	"maps"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/coordinator/group/classic"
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

// keepSession keeps a member's session from ending until answered is called. The caller must not hold the lock at
// either call.
func (c *Coordinator) keepSession(groupID, memberID string) (answered func()) {
	if memberID == "" {
		return func() {}
	}
	key, began := memberKey{groupID, memberID}, time.Now()
	c.waiting.add(key, 1)
	return func() {
		if time.Since(began) >= slowAnswer {
			c.mu.LockDuringWrite()
			c.state.renewSession(time.Now(), key)
			c.mu.Unlock()
		}
		c.waiting.add(key, -1)
	}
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

// An answer may go to its client once the store is durable through seq.
type answer struct {
	response kmsg.Response
	seq      storage.Seq
}

// parkedRequests holds the requests that a later step of the classic machine will answer, such as a JoinGroup that
// waits for the other members. It needs the coordinator's lock.
type parkedRequests struct {
	waiters map[classic.Ticket]chan answer
	last    classic.Ticket
}

func (p *parkedRequests) add(waiter chan answer) classic.Ticket {
	p.last++
	p.waiters[p.last] = waiter
	return p.last
}

func (p *parkedRequests) answer(replies []classic.Reply, seq storage.Seq) {
	for _, reply := range replies {
		p.waiters[reply.To] <- answer{response: reply.Response, seq: seq}
		delete(p.waiters, reply.To)
	}
}

func (p *parkedRequests) closeAll() {
	for _, waiter := range p.waiters {
		close(waiter)
	}
	clear(p.waiters)
}
