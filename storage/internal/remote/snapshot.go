package remote

import (
	"context"
	"math"
	"skerry/storage/internal/segment"
	"skerry/storage/internal/writer"
	"slices"
	"sync"
)

// usualStateBytes is room to encode a state in. A snapshot keeps only a copy of the right size.
const usualStateBytes = 256

// Snapshot is logs as of one durable commit, in the shape that the remote tier keeps.
// Until Release, it retains the segments that have yet to be uploaded.
type Snapshot struct {
	// Boot is the store's boot generation, or the highest leader epoch if RaiseEpochs has put that above it.
	Boot int32
	Seq  segment.Seq
	// Logs are in order of id.
	Logs []LogImage
	// Complete means that the snapshot has every log and segment. Otherwise it has those that have changed
	// since the last snapshot that was settled, and Deleted names the logs that have gone.
	Complete bool
	Deleted  []segment.LogID

	tier   *Tier
	number int64

	mu       sync.Mutex
	retained []*segment.Segment
}

// LogImage is all that Adopt needs to bring a log back.
type LogImage struct {
	ID       segment.LogID
	Internal bool
	// State has the log's bounds, epochs and open transactions. In format 1 it also had the producers.
	State     []byte
	Producers []ProducerPage
	// Segments are in order. A log that is not tiered has only those that have left the disk.
	Segments []SegmentImage
	// From is the base offset below which segments are left out, as they have not changed.
	From int64

	end int64
}

// ProducerPage is a few of a log's producers, from the id First on. Its data never changes.
type ProducerPage struct {
	First int64
	Data  []byte
}

// Snapshot takes a snapshot of all logs, and returns once all that it shows is durable.
func (t *Tier) Snapshot(ctx context.Context) (*Snapshot, error) { return t.snapshot(ctx, true) }

// SnapshotChanges is Snapshot, but leaves out what has not changed since the last snapshot that was settled.
func (t *Tier) SnapshotChanges(ctx context.Context) (*Snapshot, error) { return t.snapshot(ctx, false) }

func (t *Tier) snapshot(ctx context.Context, complete bool) (*Snapshot, error) {
	snap, frozen := t.freeze(complete)
	for i, segments := range frozen {
		snap.Logs[i].Segments = t.imagesOf(segments)
	}
	if err := t.writer.Wait(ctx, snap.Seq); err != nil {
		snap.Release()
		return nil, err
	}
	return snap, nil
}

// freeze is the part of Snapshot that stops the writer. Of final segments, which are nearly all of a long history,
// it notes only the address, and leaves their images for later.
func (t *Tier) freeze(complete bool) (snap *Snapshot, later map[int][]frozenSegment) {
	snap, later = &Snapshot{tier: t}, map[int][]frozenSegment{}
	begin := func(f writer.Frozen) {
		snap.number, snap.Complete, snap.Boot, snap.Seq = f.Number, f.Complete, f.Boot, f.Seq
		snap.Logs = make([]LogImage, 0, f.Logs)
	}
	t.writer.Unsent.Freeze(complete, begin, func(l *writer.Log, whole bool) {
		if l.Deleted {
			snap.Deleted = append(snap.Deleted, l.ID)
			return
		}
		segments := l.Segments
		if !l.Tiered() {
			segments = onlyRemote(l)
		}
		image := bareImage(l, segments)
		if first := l.HeadFor(l.TieredEnd - 1); first > 0 && l.Tiered() && !whole {
			image.From, segments = segments[first].Base, segments[first:]
		}
		snap.retain(segments)
		// A frozen segment is larger than its image, and thousands of short logs would each keep one.
		if len(segments) > 1 {
			later[len(snap.Logs)] = freezeSegments(segments)
		} else if len(segments) == 1 {
			image.Segments = t.imagesOf([]frozenSegment{{live: segments[0], state: segments[0]}})
		}
		snap.Logs, snap.Boot = append(snap.Logs, image), max(snap.Boot, l.Epoch())
	})
	return snap, later
}

// bareImage is the log's image, still without the segments that it is going to have.
func bareImage(l *writer.Log, segments []*segment.Segment) LogImage {
	image := LogImage{ID: l.ID, Internal: l.Config.Internal}
	if l.Tiered() {
		image.end = l.Partition.Next
	}
	image.State = slices.Clone(l.AppendImage(make([]byte, 0, usualStateBytes), segments))
	pages := l.Partition.Producers.Pages()
	image.Producers = slices.Grow(image.Producers, len(pages))
	for _, page := range pages {
		image.Producers = append(image.Producers, ProducerPage{page.First, page.Data})
	}
	return image
}

// onlyRemote returns what a restore can bring back of a log whose uploads are off: the segments that have left
// the disk. It leaves out those with a transaction whose abort marker is in a segment that does not come back.
func onlyRemote(l *writer.Log) (kept []*segment.Segment) {
	if !l.Config.LocalOnly || !l.HasRemote() {
		return nil
	}
	undecided := int64(math.MaxInt64)
	for _, seg := range slices.Backward(l.Segments) {
		if seg.Remote && seg.End() <= undecided {
			kept = append(kept, seg)
		} else if seg.Aborts.End() > 0 {
			undecided = min(undecided, seg.Aborts.Floor())
		}
	}
	slices.Reverse(kept)
	return kept
}

func (snap *Snapshot) retain(segments []*segment.Segment) {
	for _, seg := range segments {
		if seg.Uploaded < seg.Size() {
			seg.Retain()
			snap.retained = append(snap.retained, seg)
		}
	}
}

// Release ends the reading of the snapshot's segments.
func (snap *Snapshot) Release() { snap.releaseIf(func(*segment.Segment) bool { return true }) }

// ReleaseConfirmed lets go of the segments that have been uploaded since, so that they can leave the disk.
func (snap *Snapshot) ReleaseConfirmed() {
	snap.releaseIf(func(seg *segment.Segment) bool { return seg.Sealed && seg.Uploaded == seg.Size() })
}

func (snap *Snapshot) releaseIf(match func(*segment.Segment) bool) {
	snap.mu.Lock()
	defer snap.mu.Unlock()
	snap.retained = slices.DeleteFunc(snap.retained, func(seg *segment.Segment) bool {
		seg.Log.Lock()
		defer seg.Log.Unlock()
		if !match(seg) {
			return false
		}
		seg.Release()
		return true
	})
}

// ObsoleteBytes is how much disk space the snapshot holds that its logs have since given up.
func (snap *Snapshot) ObsoleteBytes() (total int64) {
	snap.mu.Lock()
	defer snap.mu.Unlock()
	for _, seg := range snap.retained {
		if seg.Retired() {
			seg.Log.Lock()
			total += seg.Size()
			seg.Log.Unlock()
		}
	}
	return total
}
