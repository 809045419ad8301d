package segment

import (
	"skerry/storage/internal/index"
	"skerry/storage/internal/partition"
	"skerry/storage/internal/producers"
	"skerry/storage/internal/transactions"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
)

// This file encodes logs and segments for checkpoints, journal entries and snapshots, in Kafka's primitive types.

// AppendVarlongs appends each of the numbers.
func AppendVarlongs(b []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		b = kbin.AppendVarlong(b, n)
	}
	return b
}

// AppendState encodes the whole log.
func (l *Log) AppendState(b []byte) []byte {
	return l.appendWith(b, l.Segments, &l.Partition.Producers)
}

// AppendHead is AppendState with only the active segment, and no producers.
func (l *Log) AppendHead(b []byte) []byte {
	return l.appendWith(b, l.Segments[len(l.Segments)-1:], new(producers.Table))
}

// AppendImage encodes the log as the remote tier keeps it: without producers, and with one empty segment at its
// end. Stored are the segments that go with the image.
func (l *Log) AppendImage(b []byte, stored []*Segment) []byte {
	next := l.Partition.Next
	image := Log{Segments: []*Segment{{Base: next, Index: index.New(next)}}}
	image.Partition = partition.State{Start: next, Epochs: l.Partition.Epochs}
	if l.Tiered() {
		image.Partition.Start, image.Partition.Open, image.CleanedTo = l.Partition.Start, l.Partition.Open, l.CleanedTo
		for _, s := range l.starts.all() {
			image.SetStartPosition(s.offset, s.position+l.Segments[max(l.IndexAfter(s.offset)-1, 0)].JoinAt)
		}
	} else if len(stored) > 0 {
		image.Partition.Start = max(l.Partition.Start, stored[0].Base)
	}
	return image.AppendState(b)
}

func (l *Log) appendWith(b []byte, segments []*Segment, table *producers.Table) []byte {
	b = AppendVarlongs(b, l.Partition.Start, l.CleanedTo)
	b = kbin.AppendCompactArrayLen(b, len(l.Partition.Epochs))
	for _, e := range l.Partition.Epochs {
		b = AppendVarlongs(b, int64(e.Number), e.Start)
	}
	b = kbin.AppendCompactArrayLen(b, len(segments))
	for _, seg := range segments {
		b = seg.AppendState(b)
	}
	b = l.Partition.Open.AppendTo(table.AppendTo(b), l.starts.position)
	// A log that has never had to do with a remote tier ends here.
	tiered := func(seg *Segment) bool { return seg.JoinAt > 0 || seg.Uploaded > 0 }
	if l.TieredEnd == 0 && !l.Mirrored && !slices.ContainsFunc(segments, tiered) {
		return b
	}
	b = kbin.AppendBool(kbin.AppendVarlong(b, l.TieredEnd), l.Mirrored)
	for _, seg := range segments {
		b = seg.AppendTier(b)
	}
	return b
}

// Decode fills a new log from what AppendState has encoded.
func (l *Log) Decode(b []byte) error {
	r, p := &kbin.Reader{Src: b}, &l.Partition
	p.Start, l.CleanedTo = r.Varlong(), r.Varlong()
	for range r.CompactArrayLen() {
		p.Epochs = append(p.Epochs, partition.Epoch{Number: int32(r.Varlong()), Start: r.Varlong()})
	}
	for left := r.CompactArrayLen(); left > 0; left-- {
		l.AddSegment(l.DecodeSegment(r, left > 1))
		l.AbortsEnd = max(l.AbortsEnd, l.Active().Aborts.End())
	}
	p.Producers, p.Open = producers.Decode(r), transactions.DecodeOpen(r, l.SetStartPosition)
	if len(r.Src) > 0 {
		l.TieredEnd, l.Mirrored = r.Varlong(), r.Bool()
		for _, seg := range l.Segments {
			seg.DecodeTier(r)
		}
	}
	if len(p.Epochs) == 0 || len(l.Segments) == 0 {
		return kbin.ErrNotEnoughData
	}
	l.Visible = p.Watermarks()
	return r.Complete()
}

// AppendState encodes the segment as it will be once a checkpoint has written its indexes.
func (seg *Segment) AppendState(b []byte) []byte {
	x, aborts := seg.Index, seg.Aborts
	x.Stored(x.Due(seg.Sealed))
	aborts.Stored(aborts.Due(seg.Sealed))
	b = AppendVarlongs(b, seg.Base, seg.Generation, seg.FirstTimestamp, seg.FirstAppend, seg.DeleteHorizon)
	return aborts.AppendTo(x.AppendTo(b))
}

// DecodeSegment is the inverse of [Segment.AppendState]. The segment is not yet in the log.
func (l *Log) DecodeSegment(r *kbin.Reader, sealed bool) *Segment {
	seg := l.NewSegment(r.Varlong(), r.Varlong())
	seg.FirstTimestamp, seg.FirstAppend, seg.DeleteHorizon = r.Varlong(), r.Varlong(), r.Varlong()
	seg.Index, seg.Aborts, seg.Sealed = index.Decode(r), transactions.DecodeAborts(r), sealed
	seg.SetInFile()
	return seg
}

// DecodeRemote decodes the state of a segment that only the remote tier holds.
func (l *Log) DecodeRemote(state []byte) (*Segment, error) {
	r := kbin.Reader{Src: state}
	seg := l.DecodeSegment(&r, true)
	seg.SetRemote()
	return seg, r.Complete()
}

// AppendTier encodes how the segment stands with the remote tier.
func (seg *Segment) AppendTier(b []byte) []byte {
	return kbin.AppendBool(AppendVarlongs(b, seg.JoinAt, seg.Uploaded), seg.Remote)
}

// DecodeTier is the inverse of AppendTier.
func (seg *Segment) DecodeTier(r *kbin.Reader) {
	seg.JoinAt, seg.Uploaded, seg.Remote = r.Varlong(), r.Varlong(), r.Bool()
}
