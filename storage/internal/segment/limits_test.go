package segment

import (
	"skerry/internal/testkit/limittest"
	"skerry/storage/internal/partition"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// storedOf is the numbers that a checkpoint keeps of a log and its segments.
func storedOf(l *Log) []int64 {
	flag := map[bool]int64{true: 1}
	numbers := []int64{l.Partition.Start, l.CleanedTo, l.TieredEnd, flag[l.Mirrored]}
	for _, seg := range l.Segments {
		numbers = append(numbers, seg.Base, seg.Generation, seg.FirstTimestamp, seg.FirstAppend, seg.DeleteHorizon,
			seg.JoinAt, seg.Uploaded, flag[seg.Remote], seg.Size(), seg.Index.End().Offset)
	}
	return numbers
}

func TestALogsStateReadsBack(t *testing.T) {
	dir := &Dir{Block: 4096}
	limittest.Each(t, 25, func(t *rapid.T) *Log {
		n, natural := limittest.Number, limittest.Natural
		l := &Log{Dir: dir, Partition: partition.State{Start: n(t)}, CleanedTo: n(t), TieredEnd: natural(t)}
		l.Mirrored = rapid.Bool().Draw(t, "mirrored")
		drawEpoch := func(t *rapid.T) partition.Epoch { return partition.Epoch{Number: int32(n(t)), Start: n(t)} }
		drawSegment := func(t *rapid.T) *Segment {
			seg := l.NewSegment(natural(t), natural(t))
			seg.FirstTimestamp, seg.FirstAppend, seg.DeleteHorizon = n(t), n(t), n(t)
			seg.JoinAt, seg.Uploaded, seg.Remote =
				natural(t), natural(t), l.TieredEnd > 0 && rapid.Bool().Draw(t, "remote")
			seg.Index.AddDamaged(natural(t), natural(t))
			return seg
		}
		l.Partition.Epochs = append(limittest.Many(t, 70_000, drawEpoch), drawEpoch(t))
		l.Segments = append(limittest.Many(t, 33_000, drawSegment), drawSegment(t))
		return l
	}, func(l *Log) {
		got := &Log{Dir: dir}
		err := got.Decode(l.AppendState(nil))
		if err != nil || !slices.Equal(got.Partition.Epochs, l.Partition.Epochs) ||
			!slices.Equal(storedOf(got), storedOf(l)) {
			t.Errorf("a log of %d segments and %d epochs reads back as another: %v",
				len(l.Segments), len(l.Partition.Epochs), err)
		}
	})
}
