package capture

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

// Parts is what the checkpoints hold of a log that is in parts. It is nil for a log that they hold whole.
type Parts struct {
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

func segmentsOf(l *segment.Log) func(int) savedPart[segmentVersion] {
	return func(i int) savedPart[segmentVersion] {
		seg := l.Segments[i]
		return savedPart[segmentVersion]{seg.Base, segmentVersion{seg, seg.JoinAt, seg.Uploaded, seg.Remote}}
	}
}

func pagesOf(l *segment.Log) func(int) savedPart[*byte] {
	return func(i int) savedPart[*byte] {
		page := l.Partition.Producers.Pages()[i]
		return savedPart[*byte]{page.First, &page.Data[0]}
	}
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

// goesInParts reports whether a log is too large to store whole. Parts have base offsets as keys, so after a reshape
// it also checks that those differ.
func goesInParts(l *segment.Log, reshaped bool) bool {
	if len(l.Segments) <= maxWholeSegments && l.Partition.Producers.Len() <= maxWholeProducers {
		return false
	}
	for i := 1; reshaped && i < len(l.Segments)-1; i++ {
		if l.Segments[i].Base <= l.Segments[i-1].Base {
			return false
		}
	}
	return true
}

// Logs gathers what a checkpoint has to store of the logs.
type Logs struct {
	Records []checkpoint.Record
	scratch []byte
}

func (r *Logs) put(l *segment.Log, kind checkpoint.Kind, id int64, value []byte) {
	r.Records = append(r.Records, checkpoint.Record{Log: int64(l.ID), Kind: kind, ID: id, Value: value})
}

// encoded returns a copy of its own size. Slices of one growing buffer would keep every array that it outgrew.
func (r *Logs) encoded(appendTo func([]byte) []byte) []byte {
	r.scratch = appendTo(r.scratch[:0])
	return slices.Clone(r.scratch)
}

// Add takes what has changed in a log since the checkpoints came to hold saved, and returns what they hold with it.
// Reshaped means that the change was more than appends to the active segment. The log's producers must be packed.
func (r *Logs) Add(l *segment.Log, saved *Parts, reshaped bool) *Parts {
	switch {
	case l.Deleted:
		r.put(l, checkpoint.Whole, 0, nil)
		return nil
	case !goesInParts(l, reshaped || saved == nil):
		r.put(l, checkpoint.Whole, 0, r.encoded(l.AppendState))
		return nil
	case saved == nil:
		saved, reshaped = new(Parts), true
		r.put(l, checkpoint.Whole, 0, nil)
	}
	r.addParts(l, saved, reshaped)
	return saved
}

func (r *Logs) addParts(l *segment.Log, saved *Parts, reshaped bool) {
	sealed := len(l.Segments) - 1
	r.put(l, headPart, 0, r.encoded(l.AppendHead))
	if reshaped {
		saved.segments = compareParts(saved.segments, sealed, segmentsOf(l), func(base int64, i int) {
			var value []byte
			if i >= 0 {
				seg := l.Segments[i]
				value = r.encoded(func(b []byte) []byte { return seg.AppendTier(seg.AppendState(b)) })
			}
			r.put(l, segmentPart, base, value)
		})
	}
	pages := l.Partition.Producers.Pages()
	saved.pages = compareParts(saved.pages, len(pages), pagesOf(l), func(first int64, i int) {
		var value []byte
		if i >= 0 {
			value = pages[i].Data
		}
		r.put(l, producerPart, first, value)
	})
}

// LoadLog fills an empty log from its records in a checkpoint, which are in order.
func LoadLog(l *segment.Log, records []checkpoint.Record) (*Parts, error) {
	first, parts := records[0], records[1:]
	if first.Kind != headPart && (first.Kind != checkpoint.Whole || len(parts) > 0) {
		return nil, fmt.Errorf("its %d records start with one of kind %d", 1+len(parts), first.Kind)
	}
	err := l.Decode(first.Value)
	if err != nil || first.Kind == checkpoint.Whole {
		return nil, err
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
			return nil, err
		}
	}
	l.Segments = append(sealed, l.Segments...)
	return &Parts{
		segments: compareParts(nil, len(sealed), segmentsOf(l), func(int64, int) {}),
		pages:    compareParts(nil, len(l.Partition.Producers.Pages()), pagesOf(l), func(int64, int) {}),
	}, nil
}
