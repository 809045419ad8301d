// Package checkpoint stores the state of every log, incrementally and atomically.
//
// Checkpoints are numbered files. A full one holds every log; a delta holds the
// logs that changed since the one before. Each is stored twice. What a state
// means is up to the caller.
package checkpoint

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"skerry/internal/vfs"
)

const (
	// Dir holds the files.
	Dir        = "checkpoints"
	maxDeltas  = 16
	copySuffix = ".copy"
)

// ErrLost means that neither copy of a checkpoint can be read.
var ErrLost = errors.New("both copies of a checkpoint are damaged or missing")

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
	owner      uint32
	oldest     uint64 // the first file that may still exist
	last       uint64
	deltas     int
	fullBytes  int
	deltaBytes int
	flawed     []string
	thin       bool // some file has only one good copy
	restarted  bool
}

// Create starts a series with its first checkpoint. It refuses to replace one that has grown.
// The owner is a number that tells this directory's files from any other's.
func Create(fs vfs.FS, owner uint32, first Checkpoint) error {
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
	return publish(fs, 1, encode(owner, 1, true, first))
}

func publish(fs vfs.FS, number uint64, data []byte) error {
	if err := vfs.Publish(fs, name(number), data); err != nil {
		return err
	}
	return vfs.Publish(fs, name(number)+copySuffix, data)
}

// Open returns the series and its newest checkpoint, whole. With ErrLost it still returns the series.
func Open(fs vfs.FS, owner uint32) (*Series, Checkpoint, error) {
	numbers, err := list(fs)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, Checkpoint{}, err
	}
	if len(numbers) == 0 {
		return &Series{fs: fs, owner: owner}, Checkpoint{}, ErrLost
	}
	s := &Series{fs: fs, owner: owner, oldest: slices.Min(numbers), last: slices.Max(numbers)}
	whole, err := s.load()
	return s, whole, err
}

// Flawed lists the files that Open found damaged or missing. The next Publish replaces them.
func (s *Series) Flawed() []string { return s.flawed }

// Restart has the next Publish replace the whole series.
func (s *Series) Restart() { s.restarted = true }

// Publish adds a checkpoint, and returns once it is durable.
func (s *Series) Publish(c Checkpoint) error {
	// Folding when the deltas outweigh the last full checkpoint bounds both
	// the bytes written per change and the bytes read at start-up.
	full := s.deltas >= maxDeltas || s.deltaBytes > 2*s.fullBytes || s.thin || s.restarted
	if s.restarted {
		c = merge(Checkpoint{Logs: map[int64][]byte{}}, c)
	} else if full {
		whole, err := s.load()
		if err != nil {
			return err
		}
		c = merge(whole, c)
	}
	data := encode(s.owner, s.last+1, full, c)
	if err := publish(s.fs, s.last+1, data); err != nil {
		return err
	}
	s.last++
	if !full {
		s.deltas, s.deltaBytes = s.deltas+1, s.deltaBytes+len(data)
		return nil
	}
	s.deltas, s.deltaBytes, s.fullBytes, s.thin, s.restarted = 0, 0, len(data), false, false
	for ; s.oldest < s.last; s.oldest++ {
		if err := errors.Join(vfs.RemoveIfPresent(s.fs, name(s.oldest)), vfs.RemoveIfPresent(s.fs, name(s.oldest)+copySuffix)); err != nil {
			return err
		}
	}
	return nil
}

// load reads backwards from the newest file to a full one.
func (s *Series) load() (Checkpoint, error) {
	s.deltas, s.deltaBytes, s.flawed = 0, 0, nil
	var newer []Checkpoint
	for number := s.last; ; number-- {
		f, err := s.read(number)
		if err != nil {
			return Checkpoint{}, err
		}
		if c := f.Checkpoint; f.full {
			s.fullBytes = f.bytes
			for _, delta := range slices.Backward(newer) {
				c = merge(c, delta)
			}
			return c, nil
		}
		newer = append(newer, f.Checkpoint)
		s.deltas, s.deltaBytes = s.deltas+1, s.deltaBytes+f.bytes
	}
}

type file struct {
	Checkpoint
	full  bool
	bytes int
}

// read checks both copies, and returns a good one.
func (s *Series) read(number uint64) (good file, _ error) {
	failure := fmt.Errorf("%s: %w", name(number), ErrLost)
	for i, name := range []string{name(number), name(number) + copySuffix} {
		var f file
		data, err := vfs.ReadFile(s.fs, name)
		if f.bytes = len(data); err == nil {
			f.Checkpoint, f.full, err = decode(s.owner, number, data)
		}
		switch {
		case err == nil:
			good = f
			continue
		case errors.Is(err, errNewer), errors.Is(err, errForeign):
			failure = fmt.Errorf("%s: %w", name, err)
		case !errors.Is(err, errDamaged) && !vfs.Lost(err):
			return good, err
		}
		// A crash may have come before the newest one's second copy.
		if s.thin = true; i == 0 || number < s.last || !errors.Is(err, os.ErrNotExist) {
			s.flawed = append(s.flawed, name)
		}
	}
	if good.bytes == 0 {
		return good, failure
	}
	return good, nil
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
		if number, err := strconv.ParseUint(strings.TrimSuffix(name, copySuffix), 10, 64); err == nil {
			numbers = append(numbers, number)
		}
	}
	return numbers, err
}
