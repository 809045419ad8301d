package repair

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"skerry/internal/base/disk/vfs"
	"skerry/storage/internal/damage"
	"skerry/storage/internal/fault"
	"skerry/storage/internal/segment"
	"skerry/storage/internal/writer"
)

var errNeedsBucket = errors.New(
	"the bucket has a copy, which only a running broker with its [tiering] section can fetch")

// job is the repair of one final segment, whose log it has claimed.
type job struct {
	*inspection
	log    *writer.Log
	copies []segmentCopy
	opened []*damage.RawFile
	// bucketBytes is how much of the segment the bucket has, if the bucket cannot be asked now.
	bucketBytes int64
	// kept is where damaged bytes were first set aside, and keptWhole means that all of the file is there.
	kept      string
	keptWhole bool
}

// findCopies lists the other places that may have a local segment's bytes.
func (j *job) findCopies(starting bool) error {
	seg, l := j.Segment, j.log
	second, err := damage.OpenRaw(j.dir, seg.CopyName())
	if err != nil {
		return err
	}
	j.opened = append(j.opened, second)
	for _, name := range j.findOwnFile() {
		if file, err := damage.OpenRaw(j.dir, name); err == nil {
			j.opened = append(j.opened, file)
			j.copies = append(j.copies, segmentCopy{name: name, bytes: file.Size, data: file, stray: true})
		}
	}
	if second.Size > 0 {
		j.copies = append(j.copies, segmentCopy{name: "its second copy", bytes: second.Size, data: second})
	}
	l.Lock()
	defer l.Unlock()
	if seg.Uploaded == 0 || seg.Retired() {
		return nil
	}
	head := l.Segments[l.HeadFor(seg.Base)]
	file := &segment.RemoteReader{RemoteFile: head.RemoteFile(segment.DataStream), Remote: j.dir.Remote}
	bucket := segmentCopy{
		name: "the bucket", bytes: seg.Uploaded, data: io.NewSectionReader(file, seg.JoinAt, seg.Uploaded),
	}
	switch {
	case j.dir.Remote != nil && (!starting || !l.HasCopies()):
		j.copies = append(j.copies, bucket)
	case starting || !j.repairer.Offline:
		j.bucketBytes = bucket.bytes
	default:
		bucket.data = failingReader{errNeedsBucket}
		j.copies = append(j.copies, bucket)
	}
	return nil
}

func (j *job) closeCopies() {
	for _, file := range j.opened {
		file.Close()
	}
}

type failingReader struct{ err error }

func (r failingReader) ReadAt([]byte, int64) (int, error) { return 0, r.err }

// keep sets aside what the segment itself has of a chunk.
func (j *job) keep(c chunk) error {
	const partBytes = 4 << 20
	for at := c.Start.Position; at < c.End.Position && !j.keptWhole; at += partBytes {
		data := make([]byte, min(partBytes, c.End.Position-at))
		if _, err := j.data.ReadAt(data, at); err != nil {
			return err
		}
		kept, err := j.repairer.Writer.Damage.Keep(j.Segment.Name, at, data)
		if err != nil {
			return err
		}
		j.kept = cmp.Or(j.kept, kept)
	}
	return nil
}

// patch writes over each damaged chunk of which a copy has all, and reports whether no damage is left.
func (j *job) patch(ctx context.Context) (whole bool, err error) {
	var from string
	err = j.each(ctx, 0, func(c chunk) error {
		source, exact, err := j.best(c, j.copies)
		if err != nil || exact && source.name == ownFile {
			return err
		}
		// A power cut may destroy the whole of the last block, and a bad sector may not take a write.
		if !exact || source.bytes < min(j.dir.Ceil(c.End.Position), j.size()) || j.raw.Unreadable || j.raw.Missing() {
			return fault.ErrStop
		}
		if err := j.keep(c); err != nil {
			return err
		}
		from = source.name
		return j.overwrite(source, c)
	})
	if errors.Is(err, fault.ErrStop) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	_, whole, err = j.abortsSound()
	if from != "" {
		seg, w := j.Segment, j.repairer.Writer
		j.repairer.Reader.EndReadAhead(func(other *segment.Segment) bool { return other == seg })
		w.DropTail(seg)
		what := fmt.Sprintf("%s, and has been repaired from %s.", j.cause(), from)
		w.Damage.Note(damage.Incident{File: seg.Name, Log: seg.Log.ID, What: what, Repaired: true, Kept: j.kept})
	}
	return whole, err
}

// cause starts the account of a repair.
func (j *job) cause() string {
	if j.foreign[ownFile] {
		return "The segment's file had been replaced by another"
	}
	return "The segment was damaged or missing"
}

func (j *job) overwrite(source io.ReaderAt, c chunk) error {
	file, err := j.dir.FS.Open(j.Segment.Name, vfs.Write)
	if err != nil {
		return err
	}
	_, err = io.CopyBuffer(io.NewOffsetWriter(file, c.Start.Position), c.In(source), j.buffer)
	if err == nil && j.keptWhole {
		err = file.Truncate(j.size())
	}
	if err == nil {
		err = j.dir.FS.Sync(j.Segment.Name)
	}
	file.Evict(0, j.size()) // This drops the pages that showed the damage, and those just written.
	j.raw.Size = max(j.raw.Size, c.End.Position)
	return errors.Join(err, file.Close())
}
