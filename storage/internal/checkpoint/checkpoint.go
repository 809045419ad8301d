// Package checkpoint stores the state of every log, incrementally and atomically.
//
// Checkpoints are numbered files. A full one holds every log; a delta holds the
// logs that changed since the one before. What a state means is up to the caller.
package checkpoint

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"skerry/internal/vfs"
)

const (
	// Dir holds the files.
	Dir       = "checkpoints"
	maxDeltas = 16
)

// Checkpoint is the store at one journal sequence number.
type Checkpoint struct {
	// Store is the state that belongs to no log.
	Store []byte
	// Logs is by log id. In a delta, an empty state means that the log is gone.
	Logs map[int64][]byte
}

// Series is the checkpoints of one data directory.
type Series struct {
	fs         vfs.FS
	oldest     uint64 // the first file that may still exist
	last       uint64
	deltas     int
	fullBytes  int
	deltaBytes int
}

// Create starts a series with its first checkpoint. It refuses to replace one that has grown.
func Create(fs vfs.FS, first Checkpoint) error {
	if err := fs.Mkdir(Dir); err != nil {
		return err
	}
	numbers, err := list(fs)
	if err != nil {
		return err
	}
	if len(numbers) > 0 && slices.Max(numbers) > 1 {
		return errors.New("it already holds checkpoints")
	}
	return vfs.Publish(fs, name(1), encode(1, true, first))
}

// Open returns the series and its newest checkpoint, whole.
func Open(fs vfs.FS) (*Series, Checkpoint, error) {
	numbers, err := list(fs)
	if err != nil {
		return nil, Checkpoint{}, err
	}
	if len(numbers) == 0 {
		return nil, Checkpoint{}, fmt.Errorf("%s is empty", Dir)
	}
	s := &Series{fs: fs, oldest: slices.Min(numbers), last: slices.Max(numbers)}
	whole, err := s.load()
	return s, whole, err
}

// Publish adds a checkpoint, and returns once it is durable.
func (s *Series) Publish(c Checkpoint) error {
	// Folding when the deltas outweigh the last full checkpoint bounds both
	// the bytes written per change and the bytes read at start-up.
	full := s.deltas >= maxDeltas || s.deltaBytes > 2*s.fullBytes
	if full {
		whole, err := s.load()
		if err != nil {
			return err
		}
		c = merge(whole, c)
	}
	data := encode(s.last+1, full, c)
	if err := vfs.Publish(s.fs, name(s.last+1), data); err != nil {
		return err
	}
	s.last++
	if !full {
		s.deltas, s.deltaBytes = s.deltas+1, s.deltaBytes+len(data)
		return nil
	}
	s.deltas, s.deltaBytes, s.fullBytes = 0, 0, len(data)
	for ; s.oldest < s.last; s.oldest++ {
		if err := vfs.RemoveIfPresent(s.fs, name(s.oldest)); err != nil {
			return err
		}
	}
	return nil
}

// load reads backwards from the newest file to a full one.
func (s *Series) load() (Checkpoint, error) {
	s.deltas, s.deltaBytes = 0, 0
	var newer []Checkpoint
	for number := s.last; ; number-- {
		data, err := vfs.ReadFile(s.fs, name(number))
		if err != nil {
			return Checkpoint{}, err
		}
		c, full, err := decode(number, data)
		if err != nil {
			return Checkpoint{}, fmt.Errorf("%s: %w", name(number), err)
		}
		if full {
			s.fullBytes = len(data)
			for _, delta := range slices.Backward(newer) {
				c = merge(c, delta)
			}
			return c, nil
		}
		newer = append(newer, c)
		s.deltas, s.deltaBytes = s.deltas+1, s.deltaBytes+len(data)
	}
}

func merge(whole, delta Checkpoint) Checkpoint {
	maps.Copy(whole.Logs, delta.Logs)
	maps.DeleteFunc(whole.Logs, func(_ int64, state []byte) bool { return len(state) == 0 })
	return Checkpoint{Store: delta.Store, Logs: whole.Logs}
}

func name(number uint64) string { return fmt.Sprintf("%s/%020d", Dir, number) }

func list(fs vfs.FS) (numbers []uint64, err error) {
	names, err := fs.List(Dir)
	for _, name := range names {
		if number, err := strconv.ParseUint(name, 10, 64); err == nil {
			numbers = append(numbers, number)
		}
	}
	return numbers, err
}
