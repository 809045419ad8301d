package manifest

import (
	"fmt"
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
)

// accepts refuses a key that its kind's own function would not make, since it would be listed and then not found.
func (k key) accepts(value string) bool {
	switch k.kind {
	case kindLog:
		return k == logKey(storage.LogID(k.parts[0]))
	case kindShared, kindGarbage:
		return k == objectKey(k.kind, k.object())
	case kindSegment:
		_, err := decodeSegment(value)
		return value == "" || err == nil
	}
	return false
}

func logKey(id storage.LogID) key { return key{kindLog, [4]int64{int64(id)}} }

// SetLog stores all of a log's image but its segments.
func (m *Manifest) SetLog(image storage.LogImage) {
	m.set(logKey(image.ID), append(kbin.AppendBool(nil, image.Internal), image.State...))
}

// DeleteLog removes a log, but not its segments.
func (m *Manifest) DeleteLog(id storage.LogID) { m.set(logKey(id), nil) }

// LogIDs lists the logs in order.
func (m *Manifest) LogIDs() (ids []storage.LogID) {
	for _, k := range m.keys(kindLog) {
		ids = append(ids, storage.LogID(k.parts[0]))
	}
	return ids
}

// Logs returns every log as of the manifest's commit, in order. One whose state was torn off has none.
func (m *Manifest) Logs() (logs []storage.LogImage) {
	segments := map[storage.LogID][]storage.SegmentImage{}
	for _, id := range m.SegmentIDs() {
		if seg := m.Segment(id); len(seg.State) > 0 {
			segments[id.Log] = append(segments[id.Log], storage.SegmentImage{ID: id, State: seg.State})
		}
	}
	for _, id := range m.LogIDs() {
		value := m.records[logKey(id)].value
		logs = append(logs, storage.LogImage{ID: id, Internal: value[0] != 0, State: []byte(value[1:]), Segments: segments[id]})
	}
	return logs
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
	seg, _ := decodeSegment(m.records[segmentKey(id)].value)
	return seg
}

// SetSegment stores a segment.
func (m *Manifest) SetSegment(id storage.SegmentID, seg Segment) {
	b := kbin.AppendCompactBytes(nil, seg.State)
	for _, stream := range seg.Streams {
		b = stream.AppendTo(b)
	}
	if string(b) == m.records[segmentKey(id)].value {
		return
	}
	// A value that does not decode would pass for an empty segment.
	read, err := decodeSegment(string(b))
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
func (m *Manifest) SegmentIDs() (ids []storage.SegmentID) {
	for _, k := range m.keys(kindSegment) {
		ids = append(ids, k.segment())
	}
	return ids
}

func decodeSegment(value string) (seg Segment, err error) {
	r := &kbin.Reader{Src: []byte(value)}
	seg.State = r.CompactBytes()
	for i := range seg.Streams {
		if seg.Streams[i], err = extent.Decode(r); err != nil {
			return Segment{}, err
		}
	}
	return seg, r.Complete()
}

// Usage is how much of a shared object the streams still use.
type Usage struct{ Size, Live int64 }

func objectKey(of kind, o extent.Object) key {
	return key{of, [4]int64{o.Manifest, int64(o.Writer), int64(o.Number)}}
}

func (k key) object() extent.Object {
	return extent.Object{Manifest: k.parts[0], Writer: uint32(k.parts[1]), Number: int32(k.parts[2])}
}

func (m *Manifest) objects(of kind) (objects []extent.Object) {
	for _, k := range m.keys(of) {
		objects = append(objects, k.object())
	}
	return objects
}

// Shared lists the shared objects in order.
func (m *Manifest) Shared() []extent.Object { return m.objects(kindShared) }

// Usage returns that of a shared object.
func (m *Manifest) Usage(o extent.Object) Usage {
	r := kbin.Reader{Src: []byte(m.records[objectKey(kindShared, o)].value)}
	return Usage{Size: r.Varlong(), Live: r.Varlong()}
}

// SetUsage stores that of a shared object.
func (m *Manifest) SetUsage(o extent.Object, u Usage) {
	m.set(objectKey(kindShared, o), kbin.AppendVarlong(kbin.AppendVarlong(nil, u.Size), u.Live))
}

// Release notes that no stream uses an extent any more. An object becomes garbage with its last one.
func (m *Manifest) Release(e extent.Extent) {
	if e.Kind == extent.Inline {
		return
	}
	if e.Kind != extent.Own {
		u := m.Usage(e.Object)
		if u.Live -= e.Size; u.Live != 0 {
			m.SetUsage(e.Object, u)
			return
		}
		m.set(objectKey(kindShared, e.Object), nil)
	}
	m.set(objectKey(kindGarbage, e.Object), []byte{1})
}

// Garbage lists the objects that earlier manifests needed, and that may not have been deleted yet.
func (m *Manifest) Garbage() []extent.Object { return m.objects(kindGarbage) }

// Collected notes that garbage has been deleted.
func (m *Manifest) Collected(o extent.Object) { m.set(objectKey(kindGarbage, o), nil) }

// IsGarbage reports whether Garbage lists an object.
func (m *Manifest) IsGarbage(o extent.Object) bool {
	return m.records[objectKey(kindGarbage, o)].value != ""
}
