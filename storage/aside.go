package storage

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"skerry/internal/base/disk/vfs"
)

// damagedDir holds what was set aside. Nothing ever removes it.
const damagedDir = "damaged"

func asideName(name string) string { return damagedDir + "/" + strings.ReplaceAll(name, "/", "-") }

// keep sets a copy of damaged bytes aside, unless they are only zeros. Keeping the same again changes nothing. It does I/O.
func (s *Store) keep(name string, position int64, data []byte) (kept string, err error) {
	if len(bytes.TrimRight(data, "\x00")) == 0 {
		return "", nil
	}
	kept = fmt.Sprintf("%s@%d.%08x", asideName(name), position, extendChecksum(0, data))
	s.damage.keeping.Lock()
	defer s.damage.keeping.Unlock()
	return kept, s.reserve.Guard(true, func() error {
		if err := s.makeDamagedDir(); err != nil {
			return err
		}
		return vfs.Publish(s.fs, kept, data)
	})
}

func (s *Store) makeDamagedDir() error {
	if err := s.fs.Mkdir(damagedDir); err != nil {
		return err
	}
	return s.fs.Sync(".")
}

// keepIfAble is keep for recovery, which must go on in any case.
func (s *Store) keepIfAble(name string, position int64, data []byte) string {
	if s.failure != nil {
		return ""
	}
	kept, err := s.keep(name, position, data)
	if err != nil {
		s.log.Warn("cannot keep a copy of damaged bytes", "file", name, "error", err)
		return ""
	}
	return kept
}

func (s *Store) keepFile(name string) string {
	data, _ := vfs.ReadFile(s.fs, name) // whatever part can be read
	return s.keepIfAble(name, 0, data)
}

// moveAside keeps a whole file. It does I/O.
func (s *Store) moveAside(name string) error {
	if err := s.makeDamagedDir(); err != nil {
		return err
	}
	s.files.CloseIf(func(open string) bool { return open == name })
	// A name may come again after a later recovery.
	return errors.Join(s.fs.Rename(name, fmt.Sprintf("%s.%x", asideName(name), s.NewID())), s.fs.Sync(damagedDir))
}

// setStraysAside moves the segments that no log has after a salvage, as they may hold lost records. It does I/O.
func (s *Store) setStraysAside() error {
	known := map[string]bool{}
	for _, l := range s.logs {
		for _, seg := range l.segments {
			known[seg.name] = true
		}
	}
	for _, g := range s.graves {
		if known[segmentStem(g.log, g.base, g.generation)+dataSuffix] = true; g.base == wholeLog {
			known[g.log.dir()] = true
		}
	}
	ids, err := s.logDirs()
	for _, id := range ids {
		for _, f := range s.segmentFiles(id) {
			if !known[f.name] && !known[id.dir()] {
				err = errors.Join(err, s.moveAside(f.name), s.fs.Sync(id.dir()))
			}
		}
	}
	return err
}
