// Package cleaner frees the space of records that a log's policy no longer keeps.
//
//	retention.go  Old segments expire, and the log's start moves past them.
//	plan.go       A compacted log becomes due for a round.
//	round.go      The round maps the log's keys, and merge.go rewrites its segments by verdict.go's rules.
//	room.go       A rewrite takes its disk space from a workspace that is kept from producers.
//	remove.go     The files that any change has made obsolete are removed.
//
// The cleaner owns the timers, the key maps and what it remembers between rounds. It plans under a log's own lock,
// reads through package reader, and asks the writer for just two edits: a trim and a swap. Its own lock comes
// before a log's, and it never holds either while it calls the writer.
package cleaner

import (
	"context"
	"errors"
	"fmt"
	"skerry/storage/internal/fault"
	"skerry/storage/internal/reader"
	"skerry/storage/internal/segment"
	"skerry/storage/internal/space"
	"skerry/storage/internal/wake"
	"skerry/storage/internal/writer"
	"sync"
	"sync/atomic"
	"time"
)

// worker is a goroutine that compacts one log at a time. There are three, so that the
// broker's own logs wait for no topic, and nothing on the disk waits for the uplink.
type worker int

const (
	internalWorker worker = iota
	localWorker
	remoteWorker
	workerCount
)

// Intervals are the times between checks for expired segments, logs to compact, and silent producers.
type Intervals struct {
	Retention, Compaction, Producers time.Duration
}

// Cleaner applies retention and compaction to all logs of a store. It is safe for concurrent use.
type Cleaner struct {
	writer *writer.Writer
	reader *reader.Reader
	dir    *segment.Dir
	space  *space.Account
	tick   time.Duration

	pauses         atomic.Int32
	wake           [workerCount]wake.Signal
	retentionTicks *time.Ticker
	producerTicks  *time.Ticker
	workerTicks    [workerCount]*time.Ticker
	findingOld     sync.Once
	// removing keeps one removal from taking away the directory that another is about to sync.
	removing sync.Mutex

	mu        sync.Mutex
	intervals Intervals
	history   map[segment.LogID]*history
	// inUse has the files of sorted keys whose rounds are under way.
	inUse  map[string]bool
	stalls map[workerAndLog]stall
}

// New returns a cleaner that does nothing until Run. Tick is the time between looks for files to remove.
func New(w *writer.Writer, r *reader.Reader, intervals Intervals, tick time.Duration) *Cleaner {
	cl := &Cleaner{
		writer: w, reader: r, dir: w.Dir, space: w.Space, tick: tick, intervals: intervals,
		wake:           [workerCount]wake.Signal{w.InternalSealed, wake.New(), wake.New()},
		retentionTicks: time.NewTicker(intervals.Retention), producerTicks: time.NewTicker(intervals.Producers),
		history: map[segment.LogID]*history{}, inUse: map[string]bool{}, stalls: map[workerAndLog]stall{},
	}
	for i := range cl.workerTicks {
		cl.workerTicks[i] = time.NewTicker(intervals.Compaction)
	}
	return cl
}

// SetIntervals leaves an unchanged timer alone, or frequent calls would keep it from firing.
func (cl *Cleaner) SetIntervals(next Intervals) {
	cl.mu.Lock()
	defer cl.mu.Unlock()
	if next.Retention != cl.intervals.Retention {
		cl.retentionTicks.Reset(next.Retention)
	}
	if next.Producers != cl.intervals.Producers {
		cl.producerTicks.Reset(next.Producers)
	}
	if next.Compaction != cl.intervals.Compaction {
		for _, ticks := range cl.workerTicks {
			ticks.Reset(next.Compaction)
		}
	}
	cl.intervals = next
}

// Pause keeps retention and compaction from dropping anything until resume is called.
func (cl *Cleaner) Pause() (resume func()) {
	cl.pauses.Add(1)
	return func() { cl.pauses.Add(-1) }
}

// Paused reports whether any Pause is in force.
func (cl *Cleaner) Paused() bool { return cl.pauses.Load() > 0 }

// heldFrom is the first offset of a log that must stay, and needs the log's lock. A pause holds everything, so
// that work which began before the pause drops no record whose hold has since been released.
func (cl *Cleaner) heldFrom(l *writer.Log, urgent bool) int64 {
	if cl.Paused() {
		return 0
	}
	return l.HeldFrom(urgent)
}

// CompactSoon starts a look for logs to compact, because the disk is nearly full.
func (cl *Cleaner) CompactSoon() { cl.wake[localWorker].Send() }

// Run does the cleaner's work until the context ends.
func (cl *Cleaner) Run(ctx context.Context) {
	var tasks sync.WaitGroup
	defer tasks.Wait()
	// Removing thousands of files can take seconds, so it has a goroutine to itself.
	tasks.Go(func() { cl.runRemoval(ctx) })
	for worker := range workerCount {
		if worker != remoteWorker || cl.dir.Remote != nil {
			tasks.Go(func() { cl.runWorker(ctx, worker) })
		}
	}
	for {
		select {
		case <-ctx.Done():
			return
		case <-cl.retentionTicks.C:
			cl.writer.Report("apply retention", cl.ApplyRetention(cl.dir.Clock.Now()))
		case <-cl.producerTicks.C:
			cl.writer.Producers.Expire()
		}
	}
}

func (cl *Cleaner) runWorker(ctx context.Context, worker worker) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-cl.workerTicks[worker].C:
		case <-cl.wake[worker]:
		}
		err := cl.compactDue(ctx, worker)
		if ctx.Err() == nil {
			cl.writer.Report("compact a log", err)
		}
	}
}

// compactDue gives a round to each of a worker's logs that is due.
func (cl *Cleaner) compactDue(ctx context.Context, worker worker) (failures error) {
	if cl.Paused() || cl.writer.Err() != nil {
		return nil
	}
	cl.findingOld.Do(cl.findKeyFiles)
	if worker == localWorker {
		failures = cl.removeStrayKeyFiles()
	}
	for _, l := range cl.logsOf(worker) {
		r, err := cl.plan(l, worker, cl.dir.Clock.Now())
		if r != nil {
			err = r.run(ctx)
		}
		if err != nil && !errors.Is(err, fault.ErrDeleted) && !errors.Is(err, errLater) {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", l.ID.Dir(), err))
		}
	}
	return failures
}

// logsOf returns the logs that a worker looks after. It also fits the workspace to the segments that they have now.
func (cl *Cleaner) logsOf(worker worker) (logs []*writer.Log) {
	var largest int64
	for _, l := range cl.writer.Logs.Compacted() {
		l.Lock()
		if l.Config.Internal == (worker == internalWorker) {
			logs = append(logs, l)
			for _, seg := range l.Segments {
				largest = max(largest, seg.Footprint())
			}
		}
		l.Unlock()
	}
	if worker == localWorker {
		cl.space.Update(func(s *space.State) { s.Workspace.Fit(min(largest, cl.space.SegmentBytes())) })
	}
	return logs
}
