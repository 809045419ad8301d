package forward

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"skerry/internal/forward/upstream"
)

const (
	// Two boxes with one site name answer each other's announcements at announceInterval. Each reports the other for
	// duplicateMemory after the last answer.
	announceInterval = time.Minute
	duplicateMemory  = 10 * time.Minute
	// The positions topic is polled less often as a session ages.
	minPositionsPoll, maxPositionsPoll = time.Second, time.Minute
	// sharedFencings is how often a route is fenced, within duplicateMemory, before it takes a transactional id of its
	// own.
	sharedFencings = 2
)

// duplicateSites is what a route knows of other live boxes with this site's name. It belongs to the route's goroutine.
type duplicateSites struct {
	announcedAt time.Time
	fencedAt    time.Time
	fencings    int
	// ownID ends the transactional id, so that the boxes stop fencing each other, unless the upstream forbids that.
	ownID     string
	forbidden bool
}

// noteFailure reports whether the next session has another transactional id.
// A transaction that the last id left open is waited for when the positions are read.
func (t *duplicateSites) noteFailure(err error, incarnation string) (changed bool) {
	switch {
	case t.ownID != "" && errors.Is(err, upstream.ErrForbiddenID):
		t.ownID, t.forbidden = "", true
		return true
	case t.ownID != "" || t.forbidden || !upstream.IsFenced(err):
		return false
	case time.Since(t.fencedAt) > duplicateMemory:
		t.fencings = 0
	}
	t.fencings, t.fencedAt = t.fencings+1, time.Now()
	if t.fencings >= sharedFencings {
		t.ownID = "." + incarnation
	}
	return t.ownID != ""
}

// announce notes the announcements that have been read, and adds this incarnation's if it is not the latest.
func (s *session) announce(ctx context.Context) error {
	incarnation, seen := s.f.history.CurrentID(), &s.positions.Announcements
	known := s.hasDuplicate()
	for _, g := range seen.Unread {
		if g.After == incarnation && g.Incarnation != incarnation {
			s.noteDuplicate()
		}
	}
	seen.Unread = nil
	// The first answer to a duplicate is due until it is stored, since the duplicate has probably fenced this session.
	if !known {
		s.duplicates.announcedAt = time.Time{}
	}
	if seen.Latest.Incarnation == incarnation || time.Since(s.duplicates.announcedAt) < announceInterval {
		return nil
	}
	if err := s.beginTransaction(); err != nil {
		return err
	}
	record := s.positions.Announce(incarnation)
	if err := s.endWith(ctx, []*kgo.Record{record}); err != nil {
		return err
	}
	s.duplicates.announcedAt, s.pollAt = time.Now(), time.Now().Add(minPositionsPoll)
	// The announcement is read back, since its timestamp tells the upstream's time.
	ctx, cancel := context.WithTimeout(ctx, s.flow.Timeout)
	defer cancel()
	for s.positions.Next <= record.Offset {
		if err := s.positions.Fetch(ctx, s.upstream, upstream.FetchWait); err != nil {
			return err
		}
	}
	return nil
}

func (r *route) hasDuplicate() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.evidence.hasDuplicate()
}

func (r *route) noteDuplicate() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.evidence.hasDuplicate() {
		r.log.Error("another box is forwarding under this site's name; give each its own `site`", "site", r.f.Site)
	}
	r.evidence.duplicateAt = time.Now()
}

// pollPositionsIfDue reads what others have written to the positions topic.
func (s *session) pollPositionsIfDue(ctx context.Context) error {
	if time.Now().Before(s.pollAt) {
		return nil
	}
	looking, cancel := context.WithTimeout(ctx, s.flow.Timeout)
	defer cancel()
	err := s.positions.CatchUp(looking, s.upstream)
	s.postponePoll()
	if _, answered := errors.AsType[*kerr.Error](err); answered {
		return errRestartSession // The topic has moved, or has been replaced.
	} else if err != nil {
		s.pollFailed = true
		return ctx.Err() // A lost link is reported when there is something to send.
	}
	if s.pollFailed { // The upstream may have been restored during the outage.
		return errRestartSession
	}
	s.noteProven()
	return s.announce(ctx)
}

func (s *session) postponePoll() {
	s.pollAt = time.Now().Add(min(max(time.Since(s.began)/4, minPositionsPoll), maxPositionsPoll))
}
