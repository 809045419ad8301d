package writer

import (
	"fmt"
	"skerry/storage/internal/checkpoint"
	"skerry/storage/internal/segment"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
)

// A checkpoint holds a small log whole, in one record. A larger one is in parts, so that only those that
// have changed are written: a head, each sealed segment, and each page of producers.
const (
	headPart     checkpoint.Kind = iota + 1
	segmentPart                  // Its id is the base offset.
	producerPart                 // Its id is the first producer's.
)

// A log goes into parts past either of these. So many producers fill a page, which is written whole anyway.
const maxWholeSegments, maxWholeProducers = 3, 32

// savedParts is what the checkpoints hold of a log that is in parts.
type savedParts struct {
	segments []savedPart[segmentVersion]
	pages    []savedPart[*byte] // A page never changes, so its address tells it from any other.
}

type savedPart[V comparable] struct {
	id      int64
	version V
}

// segmentVersion has all that can change in a sealed segment.
type segmentVersion struct {
	segment          *segment.Segment
	joinAt, uploaded int64
	remote           bool
}

func (l *Log) savedSegment(i int) savedPart[segmentVersion] {
	seg := l.Segments[i]
	return savedPart[segmentVersion]{seg.Base, segmentVersion{seg, seg.JoinAt, seg.Uploaded, seg.Remote}}
}

func (l *Log) savedPage(i int) savedPart[*byte] {
	page := l.Partition.Producers.Pages()[i]
	return savedPart[*byte]{page.First, &page.Data[0]}
}

// compareParts brings saved up to date with count parts, which are in order of id.
// It tells of each that is new or changed with its index, and of each that has gone with -1.
func compareParts[V comparable](
	saved []savedPart[V], count int, part func(int) savedPart[V], differs func(id int64, index int),
) []savedPart[V] {
	old := saved
	for i := range count {
		now := part(i)
		for ; len(old) > 0 && old[0].id < now.id; old = old[1:] {
			differs(old[0].id, -1)
		}
		if len(old) == 0 || old[0] != now {
			differs(now.id, i)
		}
		if len(old) > 0 && old[0].id == now.id {
			old = old[1:]
		}
	}
	for _, gone := range old {
		differs(gone.id, -1)
	}
	clear(saved)
	if count < cap(saved)/4 {
		saved = nil
	}
	saved = slices.Grow(saved[:0], count)
	for i := range count {
		saved = append(saved, part(i))
	}
	return saved
}

// goesInParts also requires that the base offsets can serve as keys.
func (l *Log) goesInParts() bool {
	if len(l.Segments) <= maxWholeSegments && l.Partition.Producers.Len() <= maxWholeProducers {
		return false
	}
	for i := 1; (l.reshaped || l.saved == nil) && i < len(l.Segments)-1; i++ {
		if l.Segments[i].Base <= l.Segments[i-1].Base {
			return false
		}
	}
	return true
}

// logRecords gathers what a checkpoint has to store of the logs.
type logRecords struct {
	records []checkpoint.Record
	scratch []byte
}

func (r *logRecords) put(l *Log, kind checkpoint.Kind, id int64, value []byte) {
	r.records = append(r.records, checkpoint.Record{Log: int64(l.ID), Kind: kind, ID: id, Value: value})
}

// encoded returns a copy of its own size. Slices of one growing buffer would keep every array that it outgrew.
func (r *logRecords) encoded(appendTo func([]byte) []byte) []byte {
	r.scratch = appendTo(r.scratch[:0])
	return slices.Clone(r.scratch)
}

// add takes what has changed in a log since it was last added. Its producers must be packed.
func (r *logRecords) add(l *Log) {
	switch {
	case l.Deleted:
		l.saved = nil
		r.put(l, checkpoint.Whole, 0, nil)
	case !l.goesInParts():
		l.saved = nil
		r.put(l, checkpoint.Whole, 0, r.encoded(l.AppendState))
	default:
		r.addParts(l)
	}
	l.reshaped = false
}

func (r *logRecords) addParts(l *Log) {
	if l.saved == nil {
		l.saved, l.reshaped = new(savedParts), true
		r.put(l, checkpoint.Whole, 0, nil)
	}
	sealed := len(l.Segments) - 1
	r.put(l, headPart, 0, r.encoded(l.AppendHead))
	if l.reshaped {
		l.saved.segments = compareParts(l.saved.segments, sealed, l.savedSegment, func(base int64, i int) {
			var value []byte
			if i >= 0 {
				seg := l.Segments[i]
				value = r.encoded(func(b []byte) []byte { return seg.AppendTier(seg.AppendState(b)) })
			}
			r.put(l, segmentPart, base, value)
		})
	}
	pages := l.Partition.Producers.Pages()
	l.saved.pages = compareParts(l.saved.pages, len(pages), l.savedPage, func(first int64, i int) {
		var value []byte
		if i >= 0 {
			value = pages[i].Data
		}
		r.put(l, producerPart, first, value)
	})
}

// loadLogs takes the logs from a checkpoint's records, which are in order.
func (w *Writer) loadLogs(records []checkpoint.Record) error {
	for len(records) > 0 {
		id := records[0].Log
		n := slices.IndexFunc(records, func(r checkpoint.Record) bool { return r.Log != id })
		if n < 0 {
			n = len(records)
		}
		l := w.newLog(segment.LogID(id))
		if err := l.load(records[0], records[1:n]); err != nil {
			return fmt.Errorf("log %x in the checkpoint: %w", id, err)
		}
		records = records[n:]
		w.Logs.put(l)
		w.Producers.total += l.Partition.Producers.Len()
	}
	return nil
}

func (l *Log) load(first checkpoint.Record, parts []checkpoint.Record) error {
	if first.Kind != headPart && (first.Kind != checkpoint.Whole || len(parts) > 0) {
		return fmt.Errorf("its %d records start with one of kind %d", 1+len(parts), first.Kind)
	}
	err := l.Decode(first.Value)
	if err != nil || first.Kind == checkpoint.Whole {
		return err
	}
	var sealed []*segment.Segment
	for _, part := range parts {
		switch part.Kind {
		case segmentPart:
			r := &kbin.Reader{Src: part.Value}
			seg := l.DecodeSegment(r, true)
			seg.DecodeTier(r)
			sealed, l.AbortsEnd, err = append(sealed, seg), max(l.AbortsEnd, seg.Aborts.End()), r.Complete()
		case producerPart:
			err = l.Partition.Producers.AddPage(part.Value)
		default:
			err = fmt.Errorf("unknown kind of record %d", part.Kind)
		}
		if err != nil {
			return err
		}
	}
	l.Segments = append(sealed, l.Segments...)
	l.saved = &savedParts{
		segments: compareParts(nil, len(sealed), l.savedSegment, func(int64, int) {}),
		pages:    compareParts(nil, len(l.Partition.Producers.Pages()), l.savedPage, func(int64, int) {}),
	}
	return nil
}
