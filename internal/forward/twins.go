package forward

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// Two boxes with one name greet each other at greetingInterval, and each is reported for twinMemory after that.
	greetingInterval = time.Minute
	twinMemory       = 10 * time.Minute
	// The positions topic is looked at more rarely as a session ages.
	firstLook, lastLook = time.Second, time.Minute
	// sharedFencings is how often a route is fenced, within twinMemory, before it takes a transactional id of its own.
	sharedFencings = 2
)

const greetingKey = "run"

// A greeting is a run's record in the positions topic that it is live. Only another
// live box can follow the greeting of a run that has not ended, and so give itself away.
type greeting struct {
	Version int    `json:"version"`
	Run     string `json:"run"`
	After   string `json:"after,omitempty"` // the run of the greeting before it
}

type greetings struct {
	latest greeting
	next   int64      // the offset after it
	unread []greeting // the last few
}

func (g *greetings) apply(r *kgo.Record) {
	const maxUnread = 64
	var heard greeting
	if r.Offset >= g.next && json.Unmarshal(r.Value, &heard) == nil {
		g.latest, g.next = heard, r.Offset+1
		g.unread = append(g.unread[max(len(g.unread)-maxUnread, 0):], heard)
	}
}

// twins is what a route knows of other live boxes with this site's name. It belongs to the route's goroutine.
type twins struct {
	greetedAt time.Time
	fencedAt  time.Time
	fencings  int
	// ownID ends the transactional id, so that the boxes stop fencing each other, unless the upstream forbids that.
	ownID     string
	forbidden bool
}

// noteFailure reports whether the next session has another transactional id.
// A transaction that the last id left open is waited for when the positions are read.
func (t *twins) noteFailure(err error, run string) (changed bool) {
	switch {
	case t.ownID != "" && errors.Is(err, errForbiddenID):
		t.ownID, t.forbidden = "", true
		return true
	case t.ownID != "" || t.forbidden || !isFenced(err):
		return false
	case time.Since(t.fencedAt) > twinMemory:
		t.fencings = 0
	}
	t.fencings, t.fencedAt = t.fencings+1, time.Now()
	if t.fencings >= sharedFencings {
		t.ownID = "." + run
	}
	return t.ownID != ""
}

func isFenced(err error) bool {
	return errors.Is(err, kerr.ProducerFenced) || errors.Is(err, kerr.InvalidProducerEpoch)
}

// greet notes the greetings that have been read, and adds this run's if it is not the latest.
func (s *session) greet(ctx context.Context) error {
	run, heard := s.f.history.currentRun(), &s.book.greetings
	known := s.hasTwin()
	for _, g := range heard.unread {
		if g.After == run && g.Run != run {
			s.noteTwin()
		}
	}
	heard.unread = nil
	if !known { // The first answer to a twin is owed until it is stored, and that twin has likely fenced this session.
		s.twins.greetedAt = time.Time{}
	}
	if heard.latest.Run == run || time.Since(s.twins.greetedAt) < greetingInterval {
		return nil
	}
	if err := s.beginTransaction(); err != nil {
		return err
	}
	record := s.book.greetingRecord(run)
	if err := s.endWith(ctx, []*kgo.Record{record}); err != nil {
		return err
	}
	s.twins.greetedAt, s.lookAt = time.Now(), time.Now().Add(firstLook)
	// It is read back, since it tells the upstream's time.
	ctx, cancel := context.WithTimeout(ctx, s.pace.patience)
	defer cancel()
	for s.book.next <= record.Offset {
		if err := s.book.fetch(ctx, s.upstream, fetchWait); err != nil {
			return err
		}
	}
	return nil
}

func (r *route) hasTwin() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.evidence.hasTwin()
}

func (r *route) noteTwin() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.evidence.hasTwin() {
		r.log.Error("another box is forwarding under this site's name; give each its own `site`", "site", r.f.Site)
	}
	r.evidence.twinAt = time.Now()
}

// lookIfDue reads what others have written to the positions topic.
func (s *session) lookIfDue(ctx context.Context) error {
	if time.Now().Before(s.lookAt) {
		return nil
	}
	looking, cancel := context.WithTimeout(ctx, s.pace.patience)
	defer cancel()
	err := s.book.catchUp(looking, s.upstream)
	s.postponeLook()
	if _, answered := errors.AsType[*kerr.Error](err); answered {
		return errStartOver // the topic has moved, or is not what it was
	} else if err != nil {
		s.lookFailed = true
		return ctx.Err() // a lost link shows when there is something to send
	}
	if s.lookFailed { // the upstream may have been restored meanwhile
		return errStartOver
	}
	s.noteProven()
	return s.greet(ctx)
}

func (s *session) postponeLook() {
	s.lookAt = time.Now().Add(min(max(time.Since(s.began)/4, firstLook), lastLook))
}

// greetingRecord returns an incarnation's announcement, which follows the latest one that has been read.
func (b *positionBook) greetingRecord(id string) *kgo.Record {
	value, _ := json.Marshal(greeting{positionVersion, id, b.greetings.latest.Run}) // It holds only text and a number.
	return &kgo.Record{Topic: b.topic.Topic, Key: []byte(greetingKey), Value: value}
}
