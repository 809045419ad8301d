package storage

import (
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"

	"skerry/internal/base/disk/vfs"
)

// grave names files that a change has made obsolete. Nothing else is ever
// removed. They go once a checkpoint covers the change, so that recovery never
// looks for them, and once their last reader has finished.
type grave struct {
	log              LogID
	base, generation int64 // of a segment; base is wholeLog for the log's directory
	segments         []*segment
	made             Seq // the commit with the change
	published        bool
}

const wholeLog = -1

// bury retires a segment. Unless compaction has just replaced it with its next
// generation, that may exist too, as left by a crash.
func (s *Store) bury(seg *segment, andNextGeneration bool) {
	s.addGrave(&grave{log: seg.log.id, base: seg.base, generation: seg.generation, segments: []*segment{seg}})
	l := seg.log
	if l.retired = slices.DeleteFunc(l.retired, (*segment).gone); !seg.gone() {
		l.retired = append(l.retired, seg)
	}
	if andNextGeneration {
		s.addGrave(&grave{log: seg.log.id, base: seg.base, generation: seg.generation + 1, segments: []*segment{seg}})
	}
}

func (s *Store) buryLog(l *Log) {
	s.addGrave(&grave{log: l.id, base: wholeLog, segments: slices.Concat(l.segments, l.retired)})
}

func (s *Store) addGrave(g *grave) {
	for _, seg := range g.segments {
		seg.retain()
		seg.buried = true
		seg.release()
	}
	g.made = s.pendingSeq()
	s.graves = append(s.graves, g)
	s.changes.urgent = true
}

func (g *grave) ready() bool {
	return g.published && !slices.ContainsFunc(g.segments, func(seg *segment) bool { return !seg.gone() })
}

// removeGraves removes the files that may go. It does I/O.
func (s *Store) removeGraves() error {
	s.removing.Lock() // or one round could remove the directory that another is about to sync
	defer s.removing.Unlock()
	s.endBuriedCatchUps()
	s.mu.Lock()
	ready := map[*grave]bool{}
	for _, g := range s.graves {
		if g.ready() && s.failure == nil {
			ready[g] = true
		}
	}
	s.mu.Unlock()
	if len(ready) == 0 {
		return nil
	}

	removed, dirs := map[string]bool{}, map[string]bool{}
	for g := range ready {
		names, err := g.names(s.fs)
		if err != nil {
			return err
		}
		for _, name := range names {
			if err := s.fs.Remove(name); err == nil {
				removed[name], dirs[path.Dir(name)] = true, true
			} else if !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	s.files.CloseIf(func(name string) bool { return removed[name] })
	maps.DeleteFunc(dirs, func(dir string, _ bool) bool { return removed[dir] })
	// A grave is forgotten only when a power cut can no longer bring its files back.
	if err := s.fs.Sync(slices.Sorted(maps.Keys(dirs))...); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.graves = slices.DeleteFunc(s.graves, func(g *grave) bool { return ready[g] })
	_ = s.measure() // a round of runSpace reports a failure
	s.space.wake.send()
	return nil
}

// endBuriedCatchUps keeps read-ahead from delaying the return of disk space. It does I/O.
func (s *Store) endBuriedCatchUps() {
	buried := map[*segment]bool{}
	s.mu.Lock()
	for _, g := range s.graves {
		for _, seg := range g.segments {
			buried[seg] = true
		}
	}
	s.mu.Unlock()
	s.readAhead.endIf(func(c *catchUp) bool { return buried[c.segment] })
}

func (g *grave) names(disk vfs.FS) ([]string, error) {
	if g.base != wholeLog {
		stem := segmentStem(g.log, g.base, g.generation)
		return []string{stem + dataSuffix, stem + indexSuffix, stem + abortsSuffix, stem + spareSuffix}, nil
	}
	dir := g.log.dir()
	names, err := disk.List(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for i, name := range names {
		names[i] = path.Join(dir, name)
	}
	return append(names, dir), err
}
