package storage

import (
	"context"
	"errors"
	"hash/crc32"
	"io"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"

	"skerry/internal/base/disk/vfs"
	"skerry/internal/base/loglimit"
	"skerry/internal/base/memory"
	"skerry/storage/internal/checkpoint"
	"skerry/storage/internal/filecache"
	"skerry/storage/internal/journal"
	"skerry/storage/internal/reserve"
	"skerry/storage/internal/tail"
)

// Store is an open data directory. It is safe for concurrent use.
type Store struct {
	limits
	options     Options
	fs          vfs.FS
	ownDisk     io.Closer // fs, if the store opened it
	log         *slog.Logger
	identity    identity
	files       *filecache.Cache
	reserve     *reserve.Reserve
	readAhead   readAhead
	checkpoints *checkpoint.Series
	// slowReads admits the few lookups at a time that hold whole batches in memory.
	slowReads       chan struct{}
	slowRemoteReads chan struct{} // apart, so that no local lookup waits for the uplink
	rebuilding      sync.Mutex    // one index at a time
	// rebuildingAborts is apart, since that work reads the log through its index.
	rebuildingAborts sync.Mutex

	// booted means that this run's first checkpoint is done. Only whoever takes checkpoints uses it.
	booted bool

	ids             ids
	durable         atomic.Uint64
	retentionPauses atomic.Int32

	removing sync.Mutex // held through removeGraves

	mu        sync.Mutex
	progress  sync.Cond // broadcast when whatever a writer may be waiting for changes
	logs      map[LogID]*Log
	compacted map[LogID]*Log // those of them with LogConfig.Compact
	tails     residentTails
	pool      *tail.Pool
	journal   *journal.Journal
	commits   commits
	changes   changes
	graves    []*grave
	producers allProducers
	tier      tierState
	clock     clockState
	damage    damageState
	space     spaceState
	cleaner   *cleaner
	// lastConfig is what shareConfig last returned.
	lastConfig *LogConfig
	// checkpointed is the last commit that a published checkpoint covers.
	checkpointed Seq
	awaited      Seq  // the last commit with records for a reader that was waiting
	crashed      bool // a run did not close the store, and no later one has got as far as FinishConfiguring
	owesEpochs   bool // some async log has yet to raise its epoch for that
	refusals     struct{ disk, bucket loglimit.Limiter }
	meters       meters
	failure      error // once set, nothing more is written
	failed       chan struct{}

	schedule                              schedule
	wakeFlusher, wakeCleaner, wakeRemoval signal
	stop                                  context.CancelFunc
	background                            sync.WaitGroup
	stopFlusher                           context.CancelFunc
	flusher                               sync.WaitGroup
	closing                               sync.Once
	closeErr                              error
}

// Open opens a data directory, setting it up or recovering it as needed. If the
// disk refuses writes, the Store still serves reads, and Err says why.
func Open(options Options) (*Store, error) { return options.openOver(openToServe) }

func openToServe(options Options) (*Store, error) {
	id, err := loadIdentity(options)
	if err != nil {
		return nil, err
	}
	s, err := recoverStore(options, id, nil)
	if err != nil {
		return nil, err
	}
	s.schedule = newSchedule(options.Tuning)
	s.reserve.Check()
	s.mu.Lock()
	for _, l := range s.logs {
		s.space.logs.note(l)
		s.producers.recount(l)
	}
	_ = s.measure() // a round of runSpace reports a failure
	s.mu.Unlock()
	var background context.Context
	background, s.stop = context.WithCancel(context.Background())
	if vfs.DiskFull(s.failure) {
		s.background.Go(func() { s.failOnceThereIsRoom(background) })
	}
	s.startFlusher()
	s.background.Go(func() { s.runHousekeeping(background) })
	s.background.Go(func() { s.runRemoval(background) })
	s.background.Go(func() { s.runSpace(background) })
	s.cleaner.start(background)
	s.background.Go(func() { s.prepareJournal(background) })
	s.background.Go(func() { s.runMender(background) })
	s.background.Go(func() { s.runScrub(background) })
	return s, nil
}

func (s *Store) startFlusher() {
	var flushing context.Context
	flushing, s.stopFlusher = context.WithCancel(context.Background())
	s.flusher.Go(func() { s.runFlusher(flushing) })
}

func newStore(options Options, id identity) *Store {
	s := &Store{
		limits:      limitsFor(id.JournalBytes, id.BlockBytes),
		options:     options,
		fs:          options.FS,
		log:         options.Logger,
		identity:    id,
		files:       filecache.New(options.FS, options.OpenFiles),
		slowReads:   make(chan struct{}, 2),
		logs:        map[LogID]*Log{},
		compacted:   map[LogID]*Log{},
		tails:       residentTails{},
		failed:      make(chan struct{}),
		wakeFlusher: newSignal(),
		wakeCleaner: newSignal(),

		wakeRemoval:     newSignal(),
		slowRemoteReads: make(chan struct{}, 2),
		tier:            tierState{rolled: newSignal()},
	}
	s.refusals.disk.Interval, s.refusals.bucket.Interval = refusalLogInterval, refusalLogInterval
	s.progress.L = &s.mu
	s.producers.init(options.Scale)
	s.reserve = reserve.New(s.fs, s.reserveBytes)
	s.space.wake, s.space.unspent, s.space.dropBytes = newSignal(), math.MaxInt64/2, math.MaxInt64
	s.space.segmentBytes.Store(math.MaxInt64)
	s.cleaner = newCleaner(s)
	s.readAhead.init()
	s.damage.suspects.init()
	return s
}

// Close makes everything durable and leaves nothing to recover. No other call
// may be in progress.
func (s *Store) Close() error {
	s.closing.Do(func() { s.closeErr = s.close() })
	return s.closeErr
}

func (s *Store) close() error {
	s.stop()
	s.background.Wait()
	s.stopFlusher()
	s.flusher.Wait()
	s.readAhead.endIf(func(*catchUp) bool { return true })

	err := s.Err()
	if err == nil {
		err = s.checkpoint(true)
	}
	if errors.Is(err, reserve.ErrSpent) {
		s.log.Warn("stopping without a checkpoint, as the disk is full; the next start replays the journal")
		err = nil
	}
	if err == nil {
		err = s.removeGraves()
	}
	s.mu.Lock()
	if s.failure == nil {
		s.failure = errClosed
	}
	for len(s.commits.inFlight) > 0 {
		s.progress.Wait()
	}
	s.mu.Unlock()
	return errors.Join(err, s.release())
}

func (s *Store) release() (err error) {
	s.commits.close()
	s.files.CloseIf(func(string) bool { return true })
	if s.pool != nil {
		s.pool.Close()
	}
	if s.journal != nil {
		err = s.journal.Close()
	}
	if s.ownDisk != nil {
		err = errors.Join(err, s.ownDisk.Close())
	}
	return err
}

// ClusterID is the name that was given to the data directory when it was made.
func (s *Store) ClusterID() string { return s.identity.ClusterID }

// Scale sizes the limits on the state that is kept beside the logs. It is a seam of the broker's.
func (s *Store) Scale() memory.Scale { return s.options.Scale }

// Log returns a log, or nil if there is none with that id.
func (s *Store) Log(id LogID) *Log {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.logs[id]
}

// Failed is closed when a write fails after Open, or when a disk that was too full for Open has
// room. The process should then exit: only recovery can tell what the disk holds.
func (s *Store) Failed() <-chan struct{} { return s.failed }

// Err returns why the store takes no writes, or nil.
func (s *Store) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.failure
}

// fail ends all writing, and takes the lock itself. A failed write is never
// retried: the kernel may have dropped the data, so a success would prove nothing.
func (s *Store) fail(err error) {
	s.mu.Lock()
	if s.failure == nil {
		s.failure = err
		close(s.failed)
		s.log.Error("a write to the disk failed; no more writes are acknowledged", "error", err)
	}
	waiters := s.commits.waiters
	s.commits.waiters = nil
	s.progress.Broadcast()
	s.mu.Unlock()
	for _, w := range waiters {
		w.waiter.Committed(errUnavailable)
	}
}

// unlocked runs I/O from a method that holds the lock.
func (s *Store) unlocked(work func() error) error {
	s.mu.Unlock()
	defer s.mu.Lock()
	return work()
}

// signal wakes a goroutine without blocking. Signals that arrive together count as one.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) send() {
	select {
	case s <- struct{}{}:
	default:
	}
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func extendChecksum(sum uint32, data []byte) uint32 { return crc32.Update(sum, castagnoli, data) }
