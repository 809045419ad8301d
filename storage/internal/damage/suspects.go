package damage

import (
	"fmt"
	"skerry/storage/internal/fault"
	"skerry/storage/internal/segment"
	"skerry/storage/internal/wake"
	"slices"
	"sync"
	"time"
)

// remoteDoubt is how long the remote tier must go on returning damage, since the network can cause some too.
const remoteDoubt = time.Minute

// Suspects are the segments in which a read has failed, and which are not known to be sound again.
type Suspects struct {
	// Wake is sent when a segment becomes a suspect.
	Wake wake.Signal

	mu  sync.Mutex
	all map[*segment.Segment]suspect
}

type suspect struct {
	due time.Time
	// cause is the error of the read that failed, or of the last attempt at a repair.
	cause error
}

func (q *Suspects) add(seg *segment.Segment, cause error) {
	due := time.Now()
	if seg.Remote {
		due = due.Add(remoteDoubt)
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if _, waits := q.all[seg]; !waits {
		q.all[seg] = suspect{due, cause}
		q.Wake.Send()
	}
}

// Due returns the suspects whose repair should be tried now.
func (q *Suspects) Due() (due []*segment.Segment) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for seg, s := range q.all {
		if !time.Now().Before(s.due) {
			due = append(due, seg)
		}
	}
	return due
}

// Tried notes the outcome of a repair. After a failure, the segment is due again after a pause.
func (q *Suspects) Tried(seg *segment.Segment, err error) {
	const retryPause = 30 * time.Second
	q.mu.Lock()
	defer q.mu.Unlock()
	if err == nil {
		delete(q.all, seg)
	} else {
		q.all[seg] = suspect{time.Now().Add(retryPause), err}
	}
}

// LacksRoom reports whether a full disk keeps a segment from being repaired.
func (q *Suspects) LacksRoom(seg *segment.Segment) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return fault.IsNoRoom(q.all[seg].cause)
}

// Len counts the suspects.
func (q *Suspects) Len() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.all)
}

// Causes says of each suspect why it cannot be read or repaired.
func (q *Suspects) Causes() (causes []string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for seg, s := range q.all {
		causes = append(causes, fmt.Sprintf("%s: %v", seg.Name, s.cause))
	}
	slices.Sort(causes)
	return causes
}
