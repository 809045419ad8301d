package storage

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"

	"skerry/storage/internal/producers"
)

// Origin sets a new data directory apart from another, whose logs it is going to adopt.
type Origin struct {
	// ClusterID is empty for a new one.
	ClusterID string
	// Boot comes from SuccessorBoot, or is MirrorBoot. Each boot has ids of its own, and
	// raises a leader epoch by at most one, so this puts both above the other's.
	Boot int32
}

// unseenBoots is how often a store may have started since its last snapshot that is known.
const unseenBoots = 1 << 14

// MirrorBoot is the Boot of a store that mirrors another, and is above every boot of that one.
const MirrorBoot = 1<<(63-idBits) - 1<<18

// SuccessorBoot returns the Boot for a store that takes over from one that was last seen in the given boot.
func SuccessorBoot(boot int32) (int32, error) {
	if boot+2*unseenBoots >= MirrorBoot {
		return 0, fmt.Errorf("the site has been restored about %d times, and has run out of ids", MirrorBoot/unseenBoots)
	}
	return boot + unseenBoots, nil
}

// Adopt takes over logs whose segments are all in the second tier. They go on
// in a new leader epoch, which tells clients that offsets may be reused.
func (s *Store) Adopt(ctx context.Context, images []LogImage) error {
	return s.install(ctx, images, func(l *Log) { l.raiseEpoch(s.identity.FirstBoot) })
}

// Mirror creates or moves on logs that show another store's, all at once if one commit can hold
// them. They take no records and have no policy of their own.
func (s *Store) Mirror(ctx context.Context, images []LogImage) error {
	return s.install(ctx, images, func(l *Log) { l.mirrored, l.producers = true, producers.Table{} })
}

// IsMirror reports whether the data directory was made with MirrorBoot.
func (s *Store) IsMirror() bool { return s.identity.FirstBoot == MirrorBoot }

// MirroredLogs lists the logs that Mirror has made.
func (s *Store) MirroredLogs() (logs []*Log) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range s.logs {
		if l.mirrored {
			logs = append(logs, l)
		}
	}
	return logs
}

func (s *Store) install(ctx context.Context, images []LogImage, adapt func(*Log)) error {
	states := make([][]byte, len(images))
	for i, image := range images {
		l, err := s.decodeImage(image)
		if err != nil {
			return fmt.Errorf("log %x: %w", int64(image.ID), err)
		}
		adapt(l)
		states[i] = l.appendState(nil)
	}
	return s.durably(ctx, func() error {
		for len(images) > 0 {
			n, size := s.oneCommitOf(states)
			if err := s.admit(nil, size); err != nil {
				return fmt.Errorf("log %x: %w", int64(images[0].ID), err)
			}
			if slices.ContainsFunc(images, func(image LogImage) bool { return s.logs[image.ID] != nil && !s.logs[image.ID].mirrored }) {
				return errors.New("the data directory has logs of its own with the same ids")
			}
			for i, image := range images[:n] {
				if s.logs[image.ID] == nil {
					s.record(&Log{store: s, config: &noConfig, id: image.ID}, entry{kind: entryCreate})
				}
				s.record(s.logs[image.ID], entry{kind: entryAdopt, data: states[i]})
			}
			images, states = images[n:], states[n:]
		}
		return nil
	})
}

// oneCommitOf returns how many of the states one commit takes, which is at least one, and its size.
func (s *Store) oneCommitOf(states [][]byte) (n int, size int64) {
	for ; n < len(states); n++ {
		more := 2*smallEntryBytes + int64(len(states[n]))
		if n > 0 && size+more > s.maxChangeBytes() {
			break
		}
		size += more
	}
	return n, size
}

// decodeImage needs no lock.
func (s *Store) decodeImage(image LogImage) (*Log, error) {
	if len(image.State) == 0 {
		return nil, errors.New("the bucket lacks its state: upgrade the site's broker, which puts it back, or restore the site")
	}
	l, err := s.decodeLog(image.ID, image.State)
	if err != nil {
		return nil, err
	}
	for _, page := range image.Producers {
		if err := l.producers.AddPage(page.Data); err != nil {
			return nil, err
		}
	}
	var segments []*segment
	for _, stored := range image.Segments {
		r := kbin.Reader{Src: stored.State}
		seg := l.decodeSegment(&r, true)
		if err := r.Complete(); err != nil {
			return nil, err
		}
		seg.inRemote()
		segments = append(segments, seg)
	}
	l.segments, l.tieredEnd = slices.Concat(segments, l.segments), l.next()
	for i, seg := range segments {
		if seg.index.End().Offset > l.segments[i+1].base {
			return nil, fmt.Errorf("its segments overlap at offset %d", l.segments[i+1].base)
		}
	}
	return l, nil
}

// adopt replaces the state of a log that has no files.
func (l *Log) adopt(state []byte) error {
	s := l.store
	next, err := s.decodeLog(l.id, state)
	if err != nil {
		return err
	}
	for _, seg := range l.segments {
		seg.replaced()
	}
	for _, seg := range next.segments {
		seg.log = l
	}
	s.producers.total += next.producers.Len() - l.producers.Len()
	l.start, l.segments, l.epochs, l.producers, l.open = next.start, next.segments, next.epochs, next.producers, next.open
	l.abortsEnd, l.cleanedTo, l.tieredEnd, l.mirrored = next.abortsEnd, next.cleanedTo, next.tieredEnd, next.mirrored
	l.show(l.frontier())
	l.wakeWatchers()
	return nil
}
