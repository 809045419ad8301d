package storage

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"skerry/internal/vfs"
)

const recallBytes = 1 << 20

// Recall brings the log's remote segments back to the disk, and returns once that
// is durable. Progress is told of each further lot of bytes.
func (l *Log) Recall(ctx context.Context, progress func(bytes int64)) error {
	segments, _ := l.retainSegments()
	defer l.releaseSegments(segments)
	for _, seg := range segments {
		if !seg.remote {
			continue
		}
		if err := seg.recall(ctx, progress); err != nil {
			return fmt.Errorf("download %s: %w", seg.name, err)
		}
	}
	return nil
}

// recall does I/O.
func (seg *segment) recall(ctx context.Context, progress func(int64)) error {
	l, s := seg.log, seg.log.store
	s.mu.Lock()
	r := newReader(seg)
	doomed := slices.ContainsFunc(s.graves, func(g *grave) bool { return g.log == l.id && g.base == seg.base && g.generation == seg.generation })
	s.mu.Unlock()
	defer r.close()
	if doomed {
		return errors.New("its last local copy has yet to be removed")
	}
	out, err := startRewrite(l.newSegment(seg.base, seg.generation), true)
	if err != nil {
		return err
	}
	if err = r.copyTo(ctx, out, progress); err == nil {
		err = out.finish()
	}
	s.mu.Lock()
	if err == nil {
		err = s.admit(nil, smallEntryBytes)
	}
	if err == nil && seg.buried {
		err = errDeleted
	}
	if err == nil {
		s.record(l, entry{kind: entryRecall, number: seg.base})
	}
	seq := s.lastSeq()
	s.mu.Unlock()
	if err != nil {
		return errors.Join(err, out.discard())
	}
	return s.Wait(ctx, seq)
}

// copyTo writes a remote segment's files. The side files are checked when they are read, and can be rebuilt.
func (r *reader) copyTo(ctx context.Context, out *rewrite, progress func(int64)) error {
	sizes, buffer := r.segment.streamBytes(), make([]byte, recallBytes)
	for stream, name := range [StreamCount]string{IndexStream: out.indexName(), AbortsStream: out.abortsName(), DataStream: out.name} {
		from := r.remote
		from.Stream = Stream(stream)
		for at := int64(0); at < sizes[stream]; at += recallBytes {
			buf, err := buffer[:min(recallBytes, sizes[stream]-at)], ctx.Err()
			if err != nil {
				return err
			}
			if from.Stream != DataStream {
				_, err = from.ReadAt(buf, at)
			} else if _, err = r.download(at, at+int64(len(buf))); err == nil {
				buf = r.held.from(at)[:len(buf)]
				progress(int64(len(buf)))
			}
			if err == nil {
				err = out.writeFile(name, buf, at, at+recallBytes >= sizes[stream])
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *rewrite) writeFile(name string, data []byte, position int64, last bool) error {
	s := w.store
	file, err := s.fs.Open(name, vfs.Write|vfs.Create)
	if err != nil {
		return err
	}
	if err = s.reserve.Guard(false, func() error { return file.Allocate(position + int64(len(data))) }); err == nil {
		_, err = file.WriteAt(data, position)
	}
	if err = errors.Join(err, file.Close()); err != nil || !last {
		return err
	}
	return s.fs.Sync(name)
}

// recalled makes a remote segment local again.
func (l *Log) recalled(base int64) error {
	i := l.indexAfter(base) - 1
	if i < 0 || l.segments[i].base != base || !l.segments[i].remote {
		return errBadEntry
	}
	l.segments[i] = joined(nil, l.segments[i].replaced())
	l.segments[i].remote = false
	return nil
}
