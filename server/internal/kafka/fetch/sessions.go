package fetch

import (
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/base/memory"
	"skerry/server/internal/kafka/api"
)

const (
	// maxSessionPartitions bounds all sessions together. A client that gets no session sends full requests.
	maxSessionPartitions = 50_000
	maxTopicNameBytes    = 249
	// staleSession is how long a session must be unused before a new one may evict it.
	staleSession = 2 * time.Minute

	openEpoch, closeEpoch = 0, -1
)

// Sessions lets clients send and receive only the partitions that changed (KIP-227). The zero value is ready.
type Sessions struct {
	mu         sync.Mutex
	byID       map[int32]*fetchSession
	partitions int
}

type fetchSession struct {
	id, epoch int32 // the epoch that the next request must have
	byTopicID bool
	principal string
	used      time.Time
	order     []*sessionPartition
	byKey     map[partitionKey]*sessionPartition
}

type sessionPartition struct {
	wanted
	sent   sentOffsets
	served bool
}

// sentOffsets are the offsets of a partition that the client was last sent.
type sentOffsets struct{ highWatermark, lastStable, logStart int64 }

var sentNothing = sentOffsets{-1, -1, -1}

// sessionTicket is one request's use of a session. The zero ticket has none.
type sessionTicket struct {
	sessions *Sessions
	session  *fetchSession
	epoch    int32
}

// countPartitions returns how many partitions a session has.
func (fs *Sessions) countPartitions(id int32) int {
	if id == 0 {
		return 0
	}
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if session := fs.byID[id]; session != nil {
		return len(session.order)
	}
	return 0
}

// begin applies a request to its session, and makes f.wanted all that the client wants.
func (fs *Sessions) begin(
	principal string, f *requestState, forgotten []wanted, slots int, scale memory.Scale,
) (sessionTicket, error) {
	req := &f.request
	if req.SessionID == 0 && req.SessionEpoch == closeEpoch {
		return sessionTicket{}, nil
	}
	fs.mu.Lock()
	defer fs.mu.Unlock()
	session := fs.byID[req.SessionID]
	if session != nil && session.principal != principal {
		session = nil // Another principal must not close the session, or learn its topics from errors.
	}
	switch {
	case req.SessionEpoch == closeEpoch || req.SessionEpoch == openEpoch:
		fs.remove(session)
		if req.SessionEpoch == closeEpoch || !fs.hasRoom(f.wanted, slots-1, scale) {
			return sessionTicket{}, nil
		}
		session, forgotten = fs.open(principal, req.Version >= api.FirstVersionWithTopicID), nil
	case session == nil:
		return sessionTicket{}, kerr.FetchSessionIDNotFound
	case session.epoch != req.SessionEpoch:
		return sessionTicket{}, kerr.InvalidFetchSessionEpoch
	case session.byTopicID != (req.Version >= api.FirstVersionWithTopicID):
		return sessionTicket{}, kerr.FetchSessionTopicIDError
	}

	// The new epoch also invalidates any earlier request that is still waiting.
	session.epoch, session.used = session.epoch%math.MaxInt32+1, time.Now()
	fs.partitions += session.update(f.wanted, forgotten)
	if req.SessionEpoch != openEpoch && !fs.hasRoom(nil, slots, scale) || slices.ContainsFunc(f.wanted, hasLongName) {
		fs.remove(session)
		return sessionTicket{}, kerr.FetchSessionIDNotFound // the client starts over with a full request
	}
	f.wanted = f.wanted[:0]
	for _, p := range session.order {
		f.wanted = append(f.wanted, p.wanted)
		p.topic = nil // A session outlives the version of the topic that this request found.
	}
	if len(f.wanted) == 0 && req.SessionEpoch != openEpoch {
		fs.remove(session)
		return sessionTicket{}, nil
	}
	return sessionTicket{fs, session, session.epoch}, nil
}

func hasLongName(w wanted) bool { return len(w.key.topic) > maxTopicNameBytes }

// hasRoom reports whether more partitions fit, with at most the given number of sessions. It evicts stale sessions if
// need be.
func (fs *Sessions) hasRoom(more []wanted, sessions int, scale memory.Scale) bool {
	fits := func() bool {
		return len(fs.byID) <= sessions && fs.partitions+len(more) <= scale.Of(maxSessionPartitions)
	}
	if !fits() {
		for _, session := range fs.byID {
			if time.Since(session.used) > staleSession {
				fs.remove(session)
			}
		}
	}
	return fits() && !slices.ContainsFunc(more, hasLongName)
}

func (fs *Sessions) open(principal string, byTopicID bool) *fetchSession {
	if fs.byID == nil {
		fs.byID = map[int32]*fetchSession{}
	}
	session := &fetchSession{principal: principal, byTopicID: byTopicID, byKey: map[partitionKey]*sessionPartition{}}
	for session.id == 0 || fs.byID[session.id] != nil {
		session.id = rand.Int32()
	}
	fs.byID[session.id] = session
	return session
}

func (fs *Sessions) remove(session *fetchSession) {
	if session != nil {
		delete(fs.byID, session.id)
		fs.partitions -= len(session.order)
	}
}

// update returns by how many partitions the session grew.
func (session *fetchSession) update(changed, forgotten []wanted) int {
	before := len(session.order)
	for _, w := range changed {
		p := session.byKey[w.key]
		if p == nil {
			p = &sessionPartition{sent: sentNothing}
			session.byKey[w.key], session.order = p, append(session.order, p)
		}
		p.wanted = w
	}
	for _, w := range forgotten {
		delete(session.byKey, w.key)
	}
	if len(forgotten) > 0 {
		session.order = slices.DeleteFunc(session.order, func(p *sessionPartition) bool {
			return session.byKey[p.key] == nil
		})
	}
	return len(session.order) - before
}

// withhold empties a throttled response. It also removes a session that the request opened, since the client never
// learns its id.
func (t sessionTicket) withhold(f *requestState) {
	f.release()
	if t.session == nil {
		return
	}
	t.sessions.mu.Lock()
	defer t.sessions.mu.Unlock()
	if f.request.SessionEpoch != openEpoch {
		f.response.SessionID = t.session.id
	} else if t.sessions.byID[t.session.id] == t.session {
		t.sessions.remove(t.session)
	}
}

// finish drops from f.found what the client knows already.
func (t sessionTicket) finish(f *requestState) {
	if t.session == nil {
		return
	}
	t.sessions.mu.Lock()
	defer t.sessions.mu.Unlock()
	if t.session.epoch != t.epoch {
		// The client gave up on this request and has sent the next, on another connection.
		f.release()
		f.response.ErrorCode = kerr.InvalidFetchSessionEpoch.Code
		return
	}
	f.response.SessionID = t.session.id
	order, changed := t.session.order, f.found[:0]
	var served []*sessionPartition
	for i, r := range f.found {
		p, sent := order[i], sentOffsets{r.HighWatermark, r.LastStableOffset, r.LogStartOffset}
		if r.RecordBytes > 0 || r.ErrorCode != 0 || r.Diverged || sent != p.sent {
			changed = append(changed, r)
		}
		p.sent, p.served = sent, r.RecordBytes > 0
		if p.served {
			served = append(served, p)
		}
	}
	f.found = changed
	// Partitions that had records go to the back, so that every partition is served even when responses are full.
	if f.request.SessionEpoch != openEpoch {
		t.session.order = append(slices.DeleteFunc(order, func(p *sessionPartition) bool { return p.served }),
			served...)
	}
}
