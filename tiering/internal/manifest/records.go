package manifest

import (
	"bytes"
	"cmp"
	"fmt"
	"iter"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"

	"skerry/storage"
	"skerry/tiering/internal/extent"
)

type kind int8

const (
	kindLog kind = iota + 1
	kindSegment
	kindShared
	kindGarbage
	kindProducers
	kindsEnd // This is not a kind.
)

// accepts refuses a key that its kind's own function would not make, since it would be listed and then not found.
func (k key) accepts(value []byte) bool {
	switch k.kind {
	case kindLog:
		return k == logKey(storage.LogID(k.parts[0]))
	case kindShared, kindGarbage:
		return k == objectKey(k.kind, k.object())
	case kindSegment:
		_, err := decodeSegment(value)
		return len(value) == 0 || err == nil
	case kindProducers:
		return k == producersKey(storage.LogID(k.parts[0]), k.parts[1])
	}
	return false
}

func logKey(id storage.LogID) key { return key{kindLog, [4]int64{int64(id)}} }

func producersKey(id storage.LogID, first int64) key {
	return key{kindProducers, [4]int64{int64(id), first}}
}

func (k key) log() storage.LogID { return storage.LogID(k.parts[0]) }

func list[T any](records iter.Seq[record], name func(key) T) (names []T) {
	for r := range records {
		names = append(names, name(r.key))
	}
	return names
}

// SetLog stores all of a log's image but its segments.
func (m *Manifest) SetLog(image storage.LogImage) {
	m.set(logKey(image.ID), append(kbin.AppendBool(nil, image.Internal), image.State...))
	m.setProducers(image.ID, image.Producers)
}

// setProducers gives each page a record, so that one producer's write does not upload all the others.
func (m *Manifest) setProducers(id storage.LogID, pages []storage.ProducerPage) {
	var gone []key
	unchanged := make([]bool, len(pages))
	for r := range m.table.ofLog(kindProducers, int64(id), math.MinInt64) {
		i, found := slices.BinarySearchFunc(pages, r.parts[1], func(p storage.ProducerPage, first int64) int {
			return cmp.Compare(p.First, first)
		})
		if found {
			unchanged[i] = bytes.Equal(pages[i].Data, r.value)
		} else {
			gone = append(gone, r.key)
		}
	}
	for _, k := range gone {
		m.set(k, nil)
	}
	for i, page := range pages {
		if !unchanged[i] {
			m.set(producersKey(id, page.First), page.Data)
		}
	}
}

// DeleteLog removes a log, but not its segments.
func (m *Manifest) DeleteLog(id storage.LogID) {
	m.set(logKey(id), nil)
	m.setProducers(id, nil)
}

// HasLog reports whether LogIDs lists a log.
func (m *Manifest) HasLog(id storage.LogID) bool { return len(m.table.value(logKey(id))) > 0 }

// LogIDs lists the logs in order.
func (m *Manifest) LogIDs() []storage.LogID { return list(m.table.ofKind(kindLog), key.log) }

// ChangedLogs lists, in order, at least the logs that differ from those of another manifest.
// That is few if one was loaded with the other known.
func (m *Manifest) ChangedLogs(other *Manifest) (ids []storage.LogID) {
	differing := slices.DeleteFunc(slices.Concat(other.table, m.table), func(p *part) bool {
		return slices.Contains(m.table, p) && slices.Contains(other.table, p)
	})
	for r := range differing.all() {
		if r.kind != kindShared && r.kind != kindGarbage {
			ids = append(ids, r.log())
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// Log returns a log as of the manifest's commit. One whose state was torn off has none. Its bytes must not be changed.
func (m *Manifest) Log(id storage.LogID) (image storage.LogImage, found bool) {
	value := m.table.value(logKey(id))
	if len(value) == 0 {
		return image, false
	}
	image = storage.LogImage{ID: id, Internal: value[0] != 0, State: value[1:]}
	for r := range m.table.ofLog(kindProducers, int64(id), math.MinInt64) {
		image.Producers = append(image.Producers, storage.ProducerPage{First: r.parts[1], Data: r.value})
	}
	for r := range m.table.ofLog(kindSegment, int64(id), math.MinInt64) {
		if seg, _ := decodeSegment(r.value); len(seg.State) > 0 {
			image.Segments = append(image.Segments, storage.SegmentImage{ID: r.segment(), State: seg.State})
		}
	}
	return image, true
}

// Logs returns every log, in order.
func (m *Manifest) Logs() []storage.LogImage {
	return list(m.table.ofKind(kindLog), func(k key) storage.LogImage {
		image, _ := m.Log(k.log())
		return image
	})
}

// Segment is what the bucket holds of a segment.
type Segment struct {
	// State is as of the manifest's commit, and empty if the segment was in no log then.
	State []byte
	// Streams may reach further, while a backlog drains.
	Streams [storage.StreamCount]extent.List
}

func segmentKey(id storage.SegmentID) key {
	return key{kindSegment, [4]int64{int64(id.Log), id.Base, id.Generation, id.Born}}
}

func (k key) segment() storage.SegmentID {
	return storage.SegmentID{Log: storage.LogID(k.parts[0]), Base: k.parts[1], Generation: k.parts[2], Born: k.parts[3]}
}

// Segment returns a copy, which is empty if there is no such segment.
func (m *Manifest) Segment(id storage.SegmentID) Segment {
	seg, _ := decodeSegment(bytes.Clone(m.table.value(segmentKey(id))))
	return seg
}

// SetSegment stores a segment.
func (m *Manifest) SetSegment(id storage.SegmentID, seg Segment) {
	b := kbin.AppendCompactBytes(nil, seg.State)
	for _, stream := range seg.Streams {
		b = stream.AppendTo(b)
	}
	if bytes.Equal(b, m.table.value(segmentKey(id))) {
		return
	}
	// A value that does not decode would pass for an empty segment.
	read, err := decodeSegment(b)
	if err == nil && !slices.EqualFunc(read.Streams[:], seg.Streams[:], extent.List.Equal) {
		err = errReadsDifferently
	}
	if err != nil {
		m.refused = fmt.Errorf("log %x from offset %d: %w", int64(id.Log), id.Base, err)
		return
	}
	m.set(segmentKey(id), b)
}

// DeleteSegment removes a segment.
func (m *Manifest) DeleteSegment(id storage.SegmentID) { m.set(segmentKey(id), nil) }

// SegmentIDs lists the segments in order.
func (m *Manifest) SegmentIDs() []storage.SegmentID {
	return list(m.table.ofKind(kindSegment), key.segment)
}

// SegmentsSince yields, in order, at least the segments that a manifest or a later one has changed.
// The draft must not change meanwhile.
func (m *Manifest) SegmentsSince(number int64) iter.Seq[storage.SegmentID] {
	return segmentIDs(m.table.since(number).ofKind(kindSegment))
}

// SegmentsOf yields a log's segments from a base offset on. The draft must not change meanwhile.
func (m *Manifest) SegmentsOf(id storage.LogID, from int64) iter.Seq[storage.SegmentID] {
	return segmentIDs(m.table.ofLog(kindSegment, int64(id), from))
}

func segmentIDs(records iter.Seq[record]) iter.Seq[storage.SegmentID] {
	return func(yield func(storage.SegmentID) bool) {
		for r := range records {
			if !yield(r.segment()) {
				return
			}
		}
	}
}

func decodeSegment(value []byte) (seg Segment, err error) {
	r := &kbin.Reader{Src: value}
	seg.State = r.CompactBytes()
	for i := range seg.Streams {
		if seg.Streams[i], err = extent.Decode(r); err != nil {
			return Segment{}, err
		}
	}
	return seg, r.Complete()
}

// Usage is how much of a shared object the streams still use.
type Usage struct {
	Size, Live int64
	// DeletedAt is a stamp from soon after the first of its records was deleted. It is 0 until one is.
	DeletedAt int64
}

// Undated is the DeletedAt of an object with deleted records, until the writer puts a stamp there.
const Undated = -1

func objectKey(of kind, o extent.Object) key {
	return key{of, [4]int64{o.Manifest, int64(o.Writer), int64(o.Number)}}
}

func (k key) object() extent.Object {
	return extent.Object{Manifest: k.parts[0], Writer: uint32(k.parts[1]), Number: int32(k.parts[2])}
}

// Shared lists the shared objects in order.
func (m *Manifest) Shared() []extent.Object { return m.SharedSince(0) }

// SharedSince lists, in order, at least the shared objects whose usage a manifest or a later one has changed.
func (m *Manifest) SharedSince(number int64) []extent.Object {
	return list(m.table.since(number).ofKind(kindShared), key.object)
}

// Usage returns the usage of a shared object.
func (m *Manifest) Usage(o extent.Object) Usage {
	r := kbin.Reader{Src: m.table.value(objectKey(kindShared, o))}
	u := Usage{Size: r.Varlong(), Live: r.Varlong()}
	if len(r.Src) > 0 {
		u.DeletedAt = r.Varlong()
	} else if u.Live < u.Size { // Format 1 had no dates.
		u.DeletedAt = Undated
	}
	return u
}

// SetUsage stores the usage of a shared object.
func (m *Manifest) SetUsage(o extent.Object, u Usage) {
	value := kbin.AppendVarlong(kbin.AppendVarlong(nil, u.Size), u.Live)
	if u.Live < u.Size {
		value = kbin.AppendVarlong(value, u.DeletedAt)
	}
	m.set(objectKey(kindShared, o), value)
}

// Release notes that no stream uses an extent any more. An object becomes garbage with its last one.
func (m *Manifest) Release(e extent.Extent) {
	if e.Kind == extent.Inline {
		return
	}
	if e.Kind != extent.Own {
		u := m.Usage(e.Object)
		if e.Kind == extent.Shared && u.DeletedAt == 0 { // A page holds no records.
			u.DeletedAt = Undated
		}
		if u.Live -= e.Size; u.Live != 0 {
			m.SetUsage(e.Object, u)
			return
		}
		m.set(objectKey(kindShared, e.Object), nil)
	}
	m.set(objectKey(kindGarbage, e.Object), []byte{1})
}

// Garbage lists the objects that earlier manifests needed, and that may not have been deleted yet.
func (m *Manifest) Garbage() []extent.Object { return list(m.table.ofKind(kindGarbage), key.object) }

// Collected notes that garbage has been deleted.
func (m *Manifest) Collected(o extent.Object) { m.set(objectKey(kindGarbage, o), nil) }

// IsGarbage reports whether Garbage lists an object.
func (m *Manifest) IsGarbage(o extent.Object) bool {
	return len(m.table.value(objectKey(kindGarbage, o))) > 0
}
