package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"skerry/storage/internal/index"
	"skerry/storage/internal/slots"
	"skerry/storage/internal/transactions"
)

// usualStateBytes is room to encode a state in. A snapshot keeps only a copy of the right size.
const usualStateBytes = 256

// Snapshot is logs as of one durable commit, in the shape that the second
// tier keeps. Until Release, it holds on to the files of what has yet to be uploaded.
type Snapshot struct {
	// Boot is the store's, or the highest leader epoch if RaiseEpochs has put that above it.
	Boot int32
	Seq  Seq
	// Logs are in order of id.
	Logs []LogImage
	// Complete means that it has every log and segment. If not, it has those
	// that have changed since the last snapshot that was settled, and names the deleted logs.
	Complete bool
	Deleted  []LogID

	store    *Store
	number   int64
	retained []*segment
}

// LogImage is all that Adopt needs to bring a log back.
type LogImage struct {
	ID       LogID
	Internal bool
	// State has its bounds, epochs and open transactions. In format 1 it also had the producers.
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

// SegmentImage is a segment with its pieces joined to it.
type SegmentImage struct {
	ID     SegmentID
	State  []byte
	Bytes  [StreamCount]int64
	Sealed bool // it will not grow

	// only is the segment of an image that has one part, with nothing before it and no aborts, as most have.
	only *segment
	// many has the parts of any other.
	many *[]part
}

func (image *SegmentImage) parts() []part {
	switch {
	case image.only != nil:
		return []part{{segment: image.only, after: image.Bytes}}
	case image.many != nil:
		return *image.many
	}
	return nil
}

// part is a local segment within a SegmentImage.
type part struct {
	segment *segment
	aborts  *transactions.Aborts // It is nil if there are none.
	before  *segment             // It joins all that precedes the part, and is nil for a head.
	after   [StreamCount]int64
}

func (p *part) start(stream Stream) int64 {
	if p.before == nil {
		return 0
	}
	return p.before.streamBytes()[stream]
}

// frozenSegment is a segment as of a snapshot.
type frozenSegment struct {
	live *segment
	// state has the fields that an image needs, and none of them changes.
	state *segment
	piece bool
}

// Snapshot takes one of all logs, and returns once all that it shows is durable.
func (s *Store) Snapshot(ctx context.Context) (*Snapshot, error) { return s.snapshot(ctx, true) }

// SnapshotChanges is Snapshot, but leaves out what has not changed since the last one that was settled.
func (s *Store) SnapshotChanges(ctx context.Context) (*Snapshot, error) {
	return s.snapshot(ctx, false)
}

func (s *Store) snapshot(ctx context.Context, complete bool) (*Snapshot, error) {
	snap, frozen := s.freeze(complete)
	for i, segments := range frozen {
		snap.Logs[i].Segments = imagesOf(segments)
	}
	if err := s.Wait(ctx, snap.Seq); err != nil {
		snap.Release()
		return nil, err
	}
	return snap, nil
}

// freeze is the part of Snapshot for which it takes the lock. Of settled segments,
// which are all of a long history, it notes only the address.
func (s *Store) freeze(complete bool) (snap *Snapshot, later map[int][]frozenSegment) {
	s.mu.Lock()
	defer s.mu.Unlock()
	u := &s.tier.unsent
	snap = &Snapshot{
		store: s, number: u.next, Complete: complete || u.needsAll(), Boot: int32(s.journal.Head().Boot), Seq: s.lastSeq(),
	}
	u.next++
	logs := slices.SortedFunc(s.logsToSend(snap.Complete), func(a, b *Log) int { return cmp.Compare(a.id, b.id) })
	snap.Logs, later = make([]LogImage, 0, len(logs)), map[int][]frozenSegment{}
	for _, l := range logs {
		if l.deleted {
			snap.Deleted = append(snap.Deleted, l.id)
			continue
		}
		segments := l.segments
		if !l.tiered() {
			segments = l.onlyRemote()
		}
		image := l.bareImage(segments)
		if first := l.firstUnsent(); first > 0 && l.tiered() && !snap.Complete {
			image.From, segments = segments[first].base, segments[first:]
		}
		snap.retain(segments)
		// A frozen segment is larger than its image, and thousands of short logs would each keep one.
		if len(segments) > 1 {
			later[len(snap.Logs)] = freezeSegments(segments)
		} else if len(segments) == 1 {
			image.Segments = imagesOf([]frozenSegment{{live: segments[0], state: segments[0]}})
		}
		snap.Logs, snap.Boot = append(snap.Logs, image), max(snap.Boot, l.epoch())
	}
	return snap, later
}

// bareImage is the log's image, still without the segments that it is going to have.
func (l *Log) bareImage(segments []*segment) LogImage {
	image := LogImage{ID: l.id, Internal: l.config.Internal}
	shadow := Log{store: l.store, id: l.id, start: l.next(), epochs: l.epochs}
	shadow.segments = []*segment{{base: l.next(), index: index.New(l.next())}}
	if l.tiered() {
		shadow.start, shadow.cleanedTo, image.end = l.start, l.cleanedTo, l.next()
		shadow.open = l.open.Shifted(func(offset int64) int64 { return l.segments[max(l.indexAfter(offset)-1, 0)].origin })
	} else if len(segments) > 0 {
		shadow.start = max(l.start, segments[0].base)
	}
	image.State = slices.Clone(shadow.appendState(make([]byte, 0, usualStateBytes)))
	l.producers.Pack()
	l.store.producers.recount(l)
	pages := l.producers.Pages()
	image.Producers = slices.Grow(image.Producers, len(pages))
	for _, page := range pages {
		image.Producers = append(image.Producers, ProducerPage{page.First, page.Data})
	}
	return image
}

func freezeSegments(segments []*segment) []frozenSegment {
	frozen := make([]frozenSegment, len(segments))
	for i, seg := range segments {
		frozen[i] = frozenSegment{live: seg, state: seg, piece: seg.origin > 0}
		if !seg.settled {
			frozen[i].state = &segment{
				log: seg.log, base: seg.base, generation: seg.generation, index: seg.index, aborts: seg.aborts, sealed: seg.sealed,
				firstTimestamp: seg.firstTimestamp, firstAppend: seg.firstAppend, deleteHorizon: seg.deleteHorizon,
			}
		}
	}
	return frozen
}

func (snap *Snapshot) retain(segments []*segment) {
	for _, seg := range segments {
		if seg.uploaded < seg.size() {
			seg.retain()
			snap.retained = append(snap.retained, seg)
		}
	}
}

// imagesOf joins each head with its pieces. It needs no lock.
func imagesOf(segments []frozenSegment) (images []SegmentImage) {
	for len(segments) > 0 {
		n := 1
		for n < len(segments) && segments[n].piece {
			n++
		}
		if head := segments[0].state; head.sealed || head.size() > 0 {
			images = append(images, imageOf(segments[:n]))
		}
		segments = segments[n:]
	}
	return images
}

func imageOf(pieces []frozenSegment) SegmentImage {
	image := SegmentImage{ID: pieces[0].state.id(), Sealed: pieces[len(pieces)-1].state.sealed}
	var whole *segment
	parts := make([]part, 0, 1)
	for _, piece := range pieces {
		seg := piece.state
		if seg.remote {
			whole = seg
			continue
		}
		p := part{segment: piece.live, before: whole}
		if seg.aborts.End() > 0 {
			p.aborts = new(seg.aborts)
		}
		whole = joined(whole, seg)
		p.after = whole.streamBytes()
		parts = append(parts, p)
	}
	if len(pieces) == 1 && len(parts) == 1 && parts[0].aborts == nil {
		image.only = parts[0].segment
	} else if len(parts) > 0 {
		image.many = new(slices.Clone(parts))
	}
	image.State, image.Bytes = slices.Clone(whole.appendState(make([]byte, 0, usualStateBytes))), whole.streamBytes()
	return image
}

func (seg *segment) streamBytes() [StreamCount]int64 {
	return [StreamCount]int64{IndexStream: seg.index.FileBytes(), AbortsStream: seg.aborts.FileBytes(), DataStream: seg.size()}
}

// Release ends the reading of the snapshot's segments.
func (snap *Snapshot) Release() { snap.releaseIf(func(*segment) bool { return true }) }

// ReleaseConfirmed lets go of the segments that have been uploaded since, so that they can leave the disk.
func (snap *Snapshot) ReleaseConfirmed() {
	snap.releaseIf(func(seg *segment) bool { return seg.sealed && seg.uploaded == seg.size() })
}

func (snap *Snapshot) releaseIf(match func(*segment) bool) {
	snap.store.mu.Lock()
	defer snap.store.mu.Unlock()
	snap.retained = slices.DeleteFunc(snap.retained, func(seg *segment) bool {
		if !match(seg) {
			return false
		}
		seg.release()
		return true
	})
}

// ObsoleteBytes is how much disk space the snapshot holds that its logs have since given up.
func (snap *Snapshot) ObsoleteBytes() (total int64) {
	snap.store.mu.Lock()
	defer snap.store.mu.Unlock()
	for _, seg := range snap.retained {
		if seg.buried {
			total += seg.size()
		}
	}
	return total
}

// ErrNotLocal means that a snapshot was asked for bytes that are no longer on the disk.
var ErrNotLocal = errors.New("the bytes have left the disk")

// ReadAt fills buf from one of the segment's streams.
func (image *SegmentImage) ReadAt(stream Stream, buf []byte, position int64) error {
	for _, p := range image.parts() {
		if n := min(int64(len(buf)), p.after[stream]-position); n > 0 && position >= p.start(stream) {
			if err := p.readAt(stream, buf[:n], position); err != nil {
				return err
			}
			buf, position = buf[n:], position+n
		}
	}
	if len(buf) > 0 {
		return fmt.Errorf("log %x from offset %d: %w", int64(image.ID.Log), image.ID.Base, ErrNotLocal)
	}
	return nil
}

// readAt does I/O.
func (p *part) readAt(stream Stream, buf []byte, position int64) error {
	seg := p.segment
	s := seg.log.store
	s.mu.Lock()
	if seg.gone() || seg.mended {
		s.mu.Unlock()
		return fmt.Errorf("%s: %w", seg.name, ErrNotLocal)
	}
	seg.retain()
	r := newReader(seg)
	s.mu.Unlock()
	defer seg.releaseUnlocked()
	defer r.close()

	indexBefore, abortsBefore := index.New(seg.base), transactions.Aborts{}
	if p.before != nil {
		indexBefore, abortsBefore = p.before.index, p.before.aborts
	}
	switch stream {
	case IndexStream:
		_, err := r.lookUp(func() (index.Stretch, error) {
			return index.Stretch{}, r.index.ReadJoined(indexBefore, buf, position)
		})
		return err
	case AbortsStream:
		aborts := *cmp.Or(p.aborts, new(transactions.Aborts))
		read := func() error {
			if err := seg.checkAborts(aborts, false); err != nil {
				return err
			}
			return aborts.ReadJoined(abortsBefore, (*abortsFile)(seg), buf, position)
		}
		if err := read(); !errors.Is(err, slots.ErrDamaged) {
			return err
		}
		s.rebuildingAborts.Lock()
		defer s.rebuildingAborts.Unlock()
		if err := seg.rebuildAborts(aborts.Floor(), aborts.StoredEnd()); err != nil {
			return err
		}
		return read()
	default:
		return r.readForUpload(buf, position-p.start(DataStream))
	}
}

// readForUpload refuses damage, so the upload waits for the mender. Only if that lacks room is
// damage uploaded, with the checksums that show it, since uploads are what makes room.
func (r *reader) readForUpload(buf []byte, position int64) error {
	seg, s := r.segment, r.segment.log.store
	_, err := r.verify(position, position+int64(len(buf)))
	if err == nil || isDamage(err) && s.damage.suspects.lacksRoom(seg) {
		return r.readAt(buf, position)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if seg.buried && isDamage(err) { // nothing mends a segment that has left its log
		return fmt.Errorf("%w: %w", err, ErrNotLocal)
	}
	return err
}
