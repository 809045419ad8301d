package remote

import (
	"context"
	"errors"
	"fmt"
	"skerry/internal/base/disk/vfs"
	"skerry/storage/internal/entry"
	"skerry/storage/internal/fault"
	"skerry/storage/internal/reader"
	"skerry/storage/internal/segment"
	"skerry/storage/internal/writer"
	"slices"
)

const downloadBytes = 1 << 20

// A Pacer sets the speed and the patience of a download.
type Pacer interface {
	// Downloaded is told of each further lot of bytes, and may wait.
	Downloaded(ctx context.Context, bytes int64) error
	// Failed follows a read that the remote tier has failed, and returns nil for another try.
	Failed(ctx context.Context, err error) error
}

// unpaced is a Pacer that reports progress, and neither waits nor tries again.
type unpaced func(bytes int64)

func (progress unpaced) Downloaded(_ context.Context, bytes int64) error {
	progress(bytes)
	return nil
}

func (unpaced) Failed(_ context.Context, err error) error { return err }

// DownloadAll brings a log's remote segments back to the disk, and returns once that is durable.
func (t *Tier) DownloadAll(ctx context.Context, l *writer.Log, progress func(bytes int64)) error {
	segments, _ := l.RetainSegments()
	defer segment.ReleaseAll(segments)
	for _, seg := range segments {
		if !seg.Remote {
			continue
		}
		if err := t.download(ctx, l, seg, true, unpaced(progress)); err != nil {
			return fmt.Errorf("download %s: %w", seg.Name, err)
		}
	}
	return nil
}

func (t *Tier) download(ctx context.Context, l *writer.Log, seg *segment.Segment, useReserve bool, pacer Pacer) error {
	sameFiles := func(d *writer.Deletion) bool {
		return d.Log == l.ID && d.Base == seg.Base && d.Generation == seg.Generation
	}
	if slices.ContainsFunc(t.writer.Deletions.All(), sameFiles) {
		return errors.New("its last local copy has yet to be removed")
	}
	out, err := l.NewDraft(seg.Base, seg.Generation, useReserve)
	if err != nil {
		return err
	}
	if err = t.copyStreams(ctx, seg, out, pacer); err == nil {
		err = out.Finish()
	}
	var seq segment.Seq
	if err == nil {
		seq, err = t.writer.Edit(l, 0, func() (entry.Entry, error) {
			if seg.Retired() {
				return entry.Entry{}, fault.ErrDeleted
			}
			return entry.Entry{Kind: entry.Download, Number: seg.Base}, nil
		})
	}
	if err != nil {
		return errors.Join(err, out.Discard())
	}
	return t.writer.Wait(ctx, seq)
}

// copyStreams writes a remote segment's files. Only the batches are verified here, because the side files are
// checked when they are read, and can be rebuilt.
func (t *Tier) copyStreams(ctx context.Context, seg *segment.Segment, out *segment.Draft, pacer Pacer) error {
	sr := t.reader.Open(seg.LockedView())
	defer sr.Close()
	buffer := make([]byte, downloadBytes)
	names := [...]string{
		segment.IndexStream: out.IndexName(), segment.AbortsStream: out.AbortsName(), segment.DataStream: out.Name,
	}
	for stream, size := range seg.StreamBytes() {
		for at := int64(0); at < size; at += downloadBytes {
			buf := buffer[:min(downloadBytes, size-at)]
			err := readPaced(ctx, sr, segment.Stream(stream), buf, at, pacer)
			if err == nil {
				err = writeAt(t.dir, names[stream], buf, at)
			}
			if err == nil && at+downloadBytes >= size {
				err = t.dir.FS.Sync(names[stream])
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func readPaced(
	ctx context.Context, sr *reader.SegmentReader, stream segment.Stream, buf []byte, at int64, pacer Pacer,
) (err error) {
	for file := sr.RemoteReader(stream, nil); ctx.Err() == nil; {
		if stream != segment.DataStream {
			if _, err = file.ReadAt(buf, at); err == nil {
				return nil
			}
		} else if err = sr.Download(buf, at); err == nil {
			return pacer.Downloaded(ctx, int64(len(buf)))
		}
		if fault.IsDamage(err) {
			return err
		}
		if err := pacer.Failed(ctx, err); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func writeAt(dir *segment.Dir, name string, data []byte, position int64) error {
	file, err := dir.FS.Open(name, vfs.Write|vfs.Create)
	if err != nil {
		return err
	}
	if err = dir.Reserve.Guard(false, func() error { return file.Allocate(position + int64(len(data))) }); err == nil {
		_, err = file.WriteAt(data, position)
	}
	return errors.Join(err, file.Close())
}
