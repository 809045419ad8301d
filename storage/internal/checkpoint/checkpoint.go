// Package checkpoint stores the state of every log, incrementally and atomically.
//
// Checkpoints are numbered files. Each holds the records that changed since its parent, back to a full
// one, and is stored twice. A new file takes in those before it that are not much larger than itself. So
// the chain stays short, and a record is rewritten only a few times. What a record means is up to the caller.
package checkpoint

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"skerry/internal/base/disk/vfs"
)

const (
	// Dir holds the files.
	Dir        = "checkpoints"
	copySuffix = ".copy"
	// A file of up to smallBytes is always taken in, as the next one costs a block anyway.
	smallBytes = 2 << 10
	// After renewEvery checkpoints all is written again, so that rot cannot gather in both copies of an old file.
	renewEvery = 1024
	// maxChain bounds the files that a full disk can leave unmerged.
	maxChain = 64
)

// ErrLost means that neither copy of a checkpoint can be read.
var ErrLost = errors.New("both copies of a checkpoint are damaged or missing")

// Series is the checkpoints of one data directory.
type Series struct {
	fs     vfs.FS
	owner  uint32
	last   uint64
	chain  []link   // These files make up the newest checkpoint, and the first is the full one.
	stored []uint64 // These are the numbers of all files that may exist.
	flawed []string
	thin   bool // Some file has only one good copy.
}

type link struct {
	number uint64
	bytes  int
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
	return (&Series{fs: fs, owner: owner}).Publish(first)
}

// Open returns the series and its newest checkpoint, whole. With ErrLost it still returns the series.
func Open(fs vfs.FS, owner uint32) (*Series, Checkpoint, error) {
	numbers, err := list(fs)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, Checkpoint{}, err
	}
	s := &Series{fs: fs, owner: owner, stored: numbers}
	if len(numbers) == 0 {
		return s, Checkpoint{}, ErrLost
	}
	s.last = slices.Max(numbers)
	whole, err := s.load()
	return s, whole, err
}

// Flawed lists the files that Open found damaged or missing. The next Publish replaces them.
func (s *Series) Flawed() []string { return s.flawed }

// Restart has the next Publish replace the whole series.
func (s *Series) Restart() { s.chain = nil }

// Publish adds what has changed, and returns once it is durable. After an error it may be given the same again.
func (s *Series) Publish(c Checkpoint) error {
	c.Records = ordered(c.Records)
	keep := s.filesToKeep(weigh(c.Records))
	err := s.publish(c, keep)
	if vfs.DiskFull(err) && keep < len(s.chain) && len(s.chain) < maxChain && !s.thin {
		err = s.publish(c, len(s.chain)) // A merge only saves later work, and this checkpoint may free space.
	}
	if err != nil {
		return err
	}
	return s.removeUnused()
}

// filesToKeep returns how much of the chain a new file leaves alone.
func (s *Series) filesToKeep(bytes int) int {
	keep := len(s.chain)
	if s.thin || keep > 0 && s.last-s.chain[0].number >= renewEvery {
		return 0
	}
	for ; keep > 0 && s.chain[keep-1].bytes <= max(bytes+bytes/2, smallBytes); keep-- {
		bytes += s.chain[keep-1].bytes
	}
	return keep
}

// publish writes a file that replaces all of the chain but its first files.
func (s *Series) publish(c Checkpoint, keep int) error {
	f := file{Checkpoint: c, number: s.last + 1}
	for _, taken := range slices.Backward(s.chain[keep:]) {
		older, err := s.read(taken.number, false)
		if err != nil {
			return err
		}
		f.Records = merge(older.Records, f.Records)
	}
	if keep > 0 {
		f.parent = s.chain[keep-1].number
	} else {
		f.Records = withoutEmpty(f.Records)
	}
	data := encode(s.owner, f)
	for _, name := range names(f.number) {
		if err := vfs.Publish(s.fs, name, data); err != nil {
			return err
		}
	}
	s.last, s.stored, s.thin = f.number, append(s.stored, f.number), false
	s.chain = append(s.chain[:keep], link{f.number, weigh(f.Records)})
	return nil
}

func (s *Series) removeUnused() error {
	var used []uint64
	for _, file := range s.chain {
		used = append(used, file.number)
	}
	for _, number := range s.stored {
		if slices.Contains(used, number) {
			continue
		}
		for _, name := range names(number) {
			if err := vfs.RemoveIfPresent(s.fs, name); err != nil {
				return err
			}
		}
	}
	s.stored = used
	return nil
}

// load reads backwards from the newest file to a full one.
func (s *Series) load() (whole Checkpoint, _ error) {
	for number := s.last; ; {
		f, err := s.read(number, true)
		if err != nil {
			return Checkpoint{}, err
		}
		if number == s.last {
			whole.Store = slices.Clone(f.Store)
		}
		whole.Records = merge(f.Records, whole.Records)
		s.chain = slices.Insert(s.chain, 0, link{number, weigh(f.Records)})
		if number = f.parent; number == 0 {
			whole.Records = withoutEmpty(whole.Records)
			return whole, nil
		}
	}
}

// read returns a good copy. It checks the second only if asked to, or if the first is bad.
func (s *Series) read(number uint64, both bool) (good file, _ error) {
	failure := fmt.Errorf("%s: %w", names(number)[0], ErrLost)
	for i, name := range names(number) {
		var f file
		data, err := vfs.ReadFile(s.fs, name)
		if err == nil {
			f, err = decode(s.owner, number, data)
		}
		switch {
		case err == nil && !both:
			return f, nil
		case err == nil:
			if good.number == 0 {
				good = f
			}
			continue
		case errors.Is(err, errNewer), errors.Is(err, errForeign):
			failure = fmt.Errorf("%s: %w", name, err)
		case !errors.Is(err, errDamaged) && !vfs.Lost(err):
			return good, err
		}
		// A crash may have come before the newest one's second copy.
		s.thin = true
		unwritten := i == 1 && number == s.last && errors.Is(err, os.ErrNotExist)
		if !unwritten && !slices.Contains(s.flawed, name) {
			s.flawed = append(s.flawed, name)
		}
	}
	if good.number == 0 {
		return good, failure
	}
	return good, nil
}

func names(number uint64) [2]string {
	name := fmt.Sprintf("%s/%020d", Dir, number)
	return [2]string{name, name + copySuffix}
}

func list(fs vfs.FS) (numbers []uint64, err error) {
	names, err := fs.List(Dir)
	for _, name := range names {
		if number, err := strconv.ParseUint(strings.TrimSuffix(name, copySuffix), 10, 64); err == nil {
			numbers = append(numbers, number)
		}
	}
	return numbers, err
}
