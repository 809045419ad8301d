package storage

import (
	"skerry/internal/base/memory"
	"skerry/internal/base/meter"
	"skerry/storage/internal/space"
	"skerry/storage/internal/writer"
)

// Status is what a Store measures of itself.
type Status struct {
	writer.Status
	// Reads of segment files found their range in the page cache, or had to load it.
	CacheHits, CacheMisses uint64
}

// Status returns the present figures.
func (s *Store) Status() Status {
	hits, misses := s.reader.CacheCounts()
	return Status{s.writer.Status(), hits, misses}
}

// CommitTimes returns when a durable commit went to the disk and came back, if it is a recent one. It takes no lock.
func (s *Store) CommitTimes(seq Seq) (submitted, durable meter.Instant, known bool) {
	return s.writer.CommitTimes(seq)
}

// OldestAwaited returns the oldest commit that is being written or waited for, or 0 if there is none.
// While it returns the same one, the store is making no progress.
func (s *Store) OldestAwaited() Seq { return s.writer.OldestAwaited() }

// Usage returns how many restores' worth of ids the site has used, and how many producers cannot be forgotten yet.
func (s *Store) Usage() []memory.Usage {
	if s.IsMirror() {
		return nil
	}
	return []memory.Usage{s.writer.IDs.Usage(), s.writer.Producers.Usage()}
}

// CompactionStalls lists each stalled log once, the longest stalled first.
func (s *Store) CompactionStalls() []CompactionStall { return s.cleaner.Stalls() }

// Space returns the volume's size and the bytes that producers may take, or the budget's where those are less.
func (s *Store) Space() (total, free int64, err error) { return s.writer.Capacity() }

// SpaceStatus is how the store stands for disk space.
type SpaceStatus struct {
	space.Counts
	// UsedBytes is what counts against BudgetBytes, which is 0 if there is none.
	UsedBytes, BudgetBytes int64
	// ReserveBytes is what is left of the reserve, which has ReserveSizeBytes when it is whole.
	ReserveBytes, ReserveSizeBytes int64
	// Full means that producers are being refused, and ReserveSpent that checkpoints are waiting too.
	Full, ReserveSpent bool
}

// SpaceStatus returns the present figures.
func (s *Store) SpaceStatus() SpaceStatus {
	now, reserve := s.writer.Space.Now(), s.writer.Dir.Reserve
	status := SpaceStatus{
		Counts: now.Counts, Full: now.Full, ReserveSpent: s.writer.Health().ReserveSpent,
		ReserveBytes: max(reserve.Size()-reserve.Lacking(), 0), ReserveSizeBytes: reserve.Size(),
	}
	status.UsedBytes, status.BudgetBytes = s.writer.DiskUsage()
	return status
}
