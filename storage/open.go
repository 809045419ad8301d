package storage

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"math"
	"path"
	"skerry/internal/base/disk/osdisk"
	"skerry/storage/internal/capture"
	"skerry/storage/internal/checkpoint"
	"skerry/storage/internal/cleaner"
	"skerry/storage/internal/damage"
	"skerry/storage/internal/identity"
	"skerry/storage/internal/journal"
	"skerry/storage/internal/reader"
	"skerry/storage/internal/reclaim"
	"skerry/storage/internal/recovery"
	"skerry/storage/internal/remote"
	"skerry/storage/internal/repair"
	"skerry/storage/internal/reserve"
	"skerry/storage/internal/segment"
	"skerry/storage/internal/space"
	"skerry/storage/internal/writer"
	"sync"
)

// Store is an open data directory. It is safe for concurrent use.
type Store struct {
	options Options
	// ownDisk is the options' FS, if the store has opened it.
	ownDisk io.Closer

	writer   *writer.Writer
	reader   *reader.Reader
	cleaner  *cleaner.Cleaner
	repairer *repair.Repairer
	tier     *remote.Tier

	stop       context.CancelFunc
	background sync.WaitGroup
	closing    sync.Once
	closeErr   error
}

// Open opens a data directory, setting it up or recovering it as needed. If the
// disk refuses writes, the Store still serves reads, and Err says why.
func Open(options Options) (*Store, error) {
	s, err := openParts(options, readOrCreate, nil)
	if err != nil {
		return nil, err
	}
	s.writer.Dir.Reserve.Check()
	_ = s.writer.Measure() // The first round of making room reports a failure.
	var ctx context.Context
	ctx, s.stop = context.WithCancel(context.Background())
	reclaimer := &reclaim.Reclaimer{Writer: s.writer, Cleaner: s.cleaner, OnDrop: s.options.OnDrop}
	s.background.Go(func() { s.writer.Run(ctx) })
	s.background.Go(func() { s.reader.Run(ctx, s.options.Tick) })
	s.background.Go(func() { s.cleaner.Run(ctx) })
	s.background.Go(func() { s.repairer.Run(ctx) })
	s.background.Go(func() { reclaimer.Run(ctx, s.options.Tick) })
	return s, nil
}

func readOrCreate(o Options) (identity.Identity, error) {
	id, err := identity.Read(o.FS)
	if !errors.Is(err, fs.ErrNotExist) {
		return id, err
	}
	volume := space.Measurement{Budget: o.DiskBudget}
	if volume.Total, volume.Free, err = o.FS.Space(); err != nil {
		volume = space.Measurement{Total: math.MaxInt64, Free: math.MaxInt64}
	}
	return identity.Create(
		o.FS, cmp.Or(o.JournalBytes, space.JournalBytes(volume)), o.Origin, capture.FirstState(o.Origin.Boot))
}

// openParts recovers the directory, and starts nothing but the writer's flusher. With a cause for readOnly, the
// store never writes.
func openParts(options Options, identify func(Options) (identity.Identity, error), readOnly error) (*Store, error) {
	s := &Store{options: options.withDefaults(), stop: func() {}}
	o := &s.options
	if o.FS == nil {
		if o.Dir == "" {
			return nil, errors.New("the options name no data directory")
		}
		disk, err := osdisk.Open(o.Dir, "auto", o.Logger)
		if err != nil {
			return nil, err
		}
		o.FS, s.ownDisk = disk, disk
	}
	id, err := identify(*o)
	if err == nil {
		s.writer, err = recovery.Open(func() writer.Options { return o.forWriterOf(id) }, readOnly)
	}
	if err != nil {
		return nil, errors.Join(err, s.closeOwnDisk())
	}
	w := s.writer
	s.reader = reader.New(w.Dir, w, w.Damage)
	s.cleaner = cleaner.New(w, s.reader, o.forCleaner(), o.Tick)
	s.tier = remote.New(w, s.reader)
	// A catalog that has lost records may hold outdated policies, so this pause lasts until the next start.
	s.repairer = &repair.Repairer{Writer: w, Reader: s.reader, PauseRetention: func() { s.cleaner.Pause() }}
	if s.Ledger().CatalogInDoubt {
		s.repairer.PauseRetention()
	}
	return s, nil
}

func (o Options) forWriterOf(id identity.Identity) writer.Options {
	dir := &segment.Dir{
		FS: o.FS, Remote: o.Remote, Clock: o.Clock, Logger: o.Logger, Block: segment.Block(id.BlockBytes),
	}
	dir.Init(o.OpenFiles, writer.LimitsFor(id).ReserveBytes)
	return writer.Options{
		Dir: dir, Identity: id, Damage: damage.NewTracker(dir),
		TailBytes: o.TailBytes, OpenFiles: o.OpenFiles, Scale: o.Scale, Tick: o.Tick, Tuning: o.forWriter(),
	}
}

// Close makes everything durable and leaves nothing to recover. No other call may be in progress.
func (s *Store) Close() error {
	s.closing.Do(func() { s.closeErr = s.close() })
	return s.closeErr
}

func (s *Store) close() error {
	s.stop()
	s.background.Wait()
	s.reader.EndReadAhead(func(*segment.Segment) bool { return true })
	err := s.writer.Stop()
	if errors.Is(err, reserve.ErrSpent) {
		s.options.Logger.Warn("stopping without a checkpoint, as the disk is full; the next start replays the journal")
		err = nil
	}
	if err == nil {
		err = s.cleaner.RemoveObsolete()
	}
	return errors.Join(err, s.writer.Close(), s.closeOwnDisk())
}

func (s *Store) closeOwnDisk() error {
	if s.ownDisk == nil {
		return nil
	}
	return s.ownDisk.Close()
}

// TopLevelNames lists what a Store keeps at the top of its directory.
func TopLevelNames() []string {
	return append(identity.FileNames(), damage.AsideDir, reserve.File, reserve.LastFile, segment.LogsDir,
		checkpoint.Dir, path.Dir(journal.Names()[0]))
}
