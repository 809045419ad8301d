package segment

import (
	"skerry/protocol"
	"skerry/storage/internal/index"
	"skerry/storage/internal/tail"
	"skerry/storage/internal/transactions"
	"sync/atomic"
)

// Seq numbers commits. They become durable in order.
type Seq uint64

// Segment is a file of batches, back to back as they go on the wire.
type Segment struct {
	// Log, Base, Generation and Name never change.
	Log  *Log
	Base int64
	// Generation rises with each rewrite, so that a name never gets other contents.
	Generation int64
	Name       string

	Index  index.Index
	Aborts transactions.Aborts
	// FirstTimestamp is the first batch's own time, and FirstAppend is when it arrived.
	FirstTimestamp, FirstAppend int64
	// DeleteHorizon is when the first tombstone or marker may be removed, or 0.
	DeleteHorizon int64

	// JoinAt is where a continuation starts in its remote segment. It is 0 for a head.
	JoinAt int64
	// Uploaded is how many bytes the remote tier has confirmed.
	Uploaded int64

	Tail tail.Tail
	// Durable is how many bytes readers may see.
	Durable int64
	// FileBytes is the size of the file, which is allocated ahead. CopyBytes is the known size of the second copy.
	FileBytes, CopyBytes int64
	// Loaded is the segment's end when it was loaded. Later bytes can be verified without the rest of their chunk.
	Loaded index.Entry

	Writes   WriteState
	readEnds *readEnds

	// users counts those who need the segment's bytes, and has retiredBit once the segment has left its log.
	users atomic.Int32

	// The flags are together, since padding counts when there are tens of thousands of partitions.

	// Sealed means that the segment takes no more appends.
	Sealed bool
	// Final means sealed, and whole in its files as of a published checkpoint. The indexes no longer change.
	Final bool
	// Remote means that only the remote tier has the segment. It never changes.
	Remote bool
	// Repaired means that a generation without this one's damage has replaced it.
	Repaired bool
}

// WriteState is how far the writer has got with a segment's file. Only the writer uses it, under its own lock.
type WriteState struct {
	// Claimed is the size when a checkpoint last took over the segment. The block
	// that it ends in may be in the file, so the journal has to cover any rewrite.
	Claimed   int64
	Allocated int64
	// LastDirect is the last commit that wrote straight to the file.
	LastDirect Seq
	// Created is the commit that made the segment. The file is made only after it, so no crash can orphan the file.
	Created Seq
	// Pending is 1 + the index of the segment's append in the pending commit, or 0.
	Pending int32

	Linked  bool // The file's directory entry is durable.
	Busy    bool // Somebody is allocating or linking the file.
	Changed bool // The segment has changed since the last checkpoint.
	Removed bool // The file has been removed before a checkpoint covered that.
	// KeepFile stops the file from being cut to size, as the bytes past its end may be all that is left of something.
	KeepFile bool
}

// NewSegment returns an empty segment, which is not yet in the log. It needs no lock.
func (l *Log) NewSegment(base, generation int64) *Segment {
	seg := &Segment{
		Log: l, Base: base, Generation: generation, Name: DataName(l.ID, base, generation), Index: index.New(base),
	}
	seg.Tail.Reset(l.Dir.Pool, 0)
	return seg
}

// Size is the bytes of all batches, durable or not.
func (seg *Segment) Size() int64 { return seg.Index.End().Position }

// End is the offset after the last batch.
func (seg *Segment) End() int64 { return seg.Index.End().Offset }

// Footprint is the disk space that the segment's files take.
func (seg *Segment) Footprint() int64 {
	if seg.Remote {
		return 0
	}
	d, data := seg.Log.Dir, seg.Size()
	if !seg.Final {
		data = max(data, seg.FileBytes)
	}
	return d.Ceil(data) + d.Ceil(seg.CopyBytes) + d.Ceil(seg.Index.FileBytes()) + d.Ceil(seg.Aborts.FileBytes())
}

// TotalSize sums the sizes of segments.
func TotalSize(segments []*Segment) (size int64) {
	for _, seg := range segments {
		size += seg.Size()
	}
	return size
}

// indexWith returns the index as it is with one more batch, and leaves the segment's own alone.
func (seg *Segment) indexWith(batch protocol.Batch, now int64) index.Index {
	x := seg.Index
	x.Add(batch, now)
	return x
}

// extend takes the index that indexWith has returned for a batch.
func (seg *Segment) extend(x index.Index, batch protocol.Batch, now int64) {
	if seg.Size() == 0 {
		seg.FirstTimestamp, seg.FirstAppend = batch.MaxTimestamp(), now
	}
	seg.Index = x
}

// SetInFile sets up a segment whose file durably holds all of it.
func (seg *Segment) SetInFile() {
	size := seg.Size()
	seg.Tail.Reset(seg.Log.Dir.Pool, size)
	seg.Loaded, seg.Durable, seg.Final = seg.Index.End(), size, seg.Sealed
	seg.Writes.Claimed, seg.Writes.Linked = size, size > 0
}

// SetRemote sets up a sealed segment that only the remote tier holds.
func (seg *Segment) SetRemote() {
	seg.SetInFile()
	seg.Remote, seg.Uploaded = true, seg.Size()
}

const retiredBit = 1 << 30

// Retain keeps the segment's bytes readable until Release. The segment must be in its log, or already retained.
func (seg *Segment) Retain() { seg.users.Add(1) }

// TryRetain is Retain for a segment that may be gone. It reports whether the segment was still there.
func (seg *Segment) TryRetain() bool {
	for users := seg.users.Load(); users != retiredBit; users = seg.users.Load() {
		if seg.users.CompareAndSwap(users, users+1) {
			return true
		}
	}
	return false
}

// Release undoes one Retain.
func (seg *Segment) Release() {
	if seg.users.Add(-1) == retiredBit {
		seg.Tail.Drop()
	}
}

// ReleaseAll releases each of the segments.
func ReleaseAll(segments []*Segment) {
	for _, seg := range segments {
		seg.Release()
	}
}

// Retire notes that the segment has left its log.
func (seg *Segment) Retire() {
	if seg.users.Or(retiredBit) == 0 {
		seg.Tail.Drop()
	}
}

// Retired reports whether the segment has left its log.
func (seg *Segment) Retired() bool { return seg.users.Load()&retiredBit != 0 }

// Gone reports whether the segment has left its log and nobody needs its bytes.
func (seg *Segment) Gone() bool { return seg.users.Load() == retiredBit }
