package kafka

import (
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/base/memory"
)

const (
	// maxSessionPartitions bounds all sessions together. A client that gets no session sends full requests.
	maxSessionPartitions = 50_000
	maxTopicNameBytes    = 249
	// A session that has been unused for staleSession may lose its place to a new one.
	staleSession = 2 * time.Minute

	openEpoch, closeEpoch = 0, -1
)

// fetchSessions lets clients send and receive only the partitions that changed (KIP-227).
type fetchSessions struct {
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
	told   toldOffsets
	served bool
}

// toldOffsets is what the client was last told of a partition.
type toldOffsets struct{ highWatermark, lastStable, logStart int64 }

var toldNothing = toldOffsets{-1, -1, -1}

// sessionTicket is one request's use of a session. The zero ticket has none.
type sessionTicket struct {
	sessions *fetchSessions
	session  *fetchSession
	epoch    int32
}

// width is how many partitions a session has.
func (fs *fetchSessions) width(id int32) int {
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
func (fs *fetchSessions) begin(principal string, f *fetching, forgotten []wanted, slots int, scale memory.Scale) (sessionTicket, error) {
	req := &f.request
	if req.SessionID == 0 && req.SessionEpoch == closeEpoch {
		return sessionTicket{}, nil
	}
	fs.mu.Lock()
	defer fs.mu.Unlock()
	session := fs.byID[req.SessionID]
	if session != nil && session.principal != principal {
		session = nil // or it could close the session, or learn its topics from the refusals
	}
	switch {
	case req.SessionEpoch == closeEpoch || req.SessionEpoch == openEpoch:
		if fs.remove(session); req.SessionEpoch == closeEpoch || !fs.hasRoom(f.wanted, slots-1, scale) {
			return sessionTicket{}, nil
		}
		session, forgotten = fs.open(principal, req.Version >= firstVersionWithTopicID), nil
	case session == nil:
		return sessionTicket{}, kerr.FetchSessionIDNotFound
	case session.epoch != req.SessionEpoch:
		return sessionTicket{}, kerr.InvalidFetchSessionEpoch
	case session.byTopicID != (req.Version >= firstVersionWithTopicID):
		return sessionTicket{}, kerr.FetchSessionTopicIDError
	}

	// The new epoch also disowns any earlier request that is still waiting.
	session.epoch, session.used = session.epoch%math.MaxInt32+1, time.Now()
	fs.partitions += session.update(f.wanted, forgotten)
	if req.SessionEpoch != openEpoch && !fs.hasRoom(nil, slots, scale) || slices.ContainsFunc(f.wanted, hasLongName) {
		fs.remove(session)
		return sessionTicket{}, kerr.FetchSessionIDNotFound // the client starts over with a full request
	}
	f.wanted = f.wanted[:0]
	for _, p := range session.order {
		f.wanted = append(f.wanted, p.wanted)
	}
	if len(f.wanted) == 0 && req.SessionEpoch != openEpoch {
		fs.remove(session)
		return sessionTicket{}, nil
	}
	return sessionTicket{fs, session, session.epoch}, nil
}

func hasLongName(w wanted) bool { return len(w.key.topic) > maxTopicNameBytes }

// hasRoom reports whether more partitions fit beside at most so many sessions, dropping stale ones if need be.
func (fs *fetchSessions) hasRoom(more []wanted, sessions int, scale memory.Scale) bool {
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

func (fs *fetchSessions) open(principal string, byTopicID bool) *fetchSession {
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

func (fs *fetchSessions) remove(session *fetchSession) {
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
			p = &sessionPartition{told: toldNothing}
			session.byKey[w.key], session.order = p, append(session.order, p)
		}
		p.wanted = w
	}
	for _, w := range forgotten {
		delete(session.byKey, w.key)
	}
	if len(forgotten) > 0 {
		session.order = slices.DeleteFunc(session.order, func(p *sessionPartition) bool { return session.byKey[p.key] == nil })
	}
	return len(session.order) - before
}

// withhold drops all that was found. A session that the request opened goes too, since its client was told nothing.
func (t sessionTicket) withhold(f *fetching) {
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
func (t sessionTicket) finish(f *fetching) {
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
	order, news := t.session.order, f.found[:0]
	var served []*sessionPartition
	for i, r := range f.found {
		p, told := order[i], toldOffsets{r.HighWatermark, r.LastStableOffset, r.LogStartOffset}
		if r.RecordBytes > 0 || r.ErrorCode != 0 || r.Diverged || told != p.told {
			news = append(news, r)
		}
		if p.told, p.served = told, r.RecordBytes > 0; p.served {
			served = append(served, p)
		}
	}
	f.found = news
	// Those that had records go to the back, so that none starves when responses are full.
	if f.request.SessionEpoch != openEpoch {
		t.session.order = append(slices.DeleteFunc(order, func(p *sessionPartition) bool { return p.served }), served...)
	}
}
