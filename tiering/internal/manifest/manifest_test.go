package manifest

import (
	"encoding/binary"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"skerry/internal/testkit/membucket"
	"skerry/storage"
	"skerry/tiering/internal/extent"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestAManifestIsReadAsItWasWritten(t *testing.T) {
	site, random := membucket.New(), rand.New(rand.NewPCG(1, 2))
	m, follower, written := &Manifest{}, (*Manifest)(nil), 0
	for range 500 {
		m = m.Next(7)
		for range random.IntN(6) {
			id := storage.LogID(random.IntN(400))
			if random.IntN(4) == 0 {
				m.DeleteLog(id)
			} else {
				m.SetLog(storage.LogImage{ID: id, State: make([]byte, random.IntN(100))})
			}
		}
		object := must(m.Seal())
		written += len(object)
		if err := site.Put(t.Context(), Key(m.Number), object); err != nil {
			t.Fatal(err)
		}
		if random.IntN(5) > 0 {
			continue
		}
		for _, known := range []*Manifest{nil, follower} {
			loaded, err := Load(t.Context(), site, m.Number, known)
			if err != nil || !reflect.DeepEqual(loaded.Logs(), m.Logs()) {
				t.Fatalf("manifest %d was read as another: %v", m.Number, err)
			}
			follower = loaded
		}
		if random.IntN(3) == 0 {
			m = follower // as after a restart
		}
	}
	if written > 500*1000 {
		t.Errorf("500 manifests of a few changes each took %d bytes", written)
	}
}

func example() []byte {
	m := (&Manifest{}).Next(7)
	m.Site, m.ClusterID, m.Seq = "north-7", "cluster", 3
	object := extent.Object{Manifest: 1, Writer: 7, Number: 1}
	m.SetLog(storage.LogImage{ID: 5, State: []byte("log")})
	m.SetUsage(object, Usage{Size: 9, Live: 9})
	m.SetSegment(storage.SegmentID{Log: 5}, Segment{State: []byte("segment"), Streams: [storage.StreamCount]extent.List{
		{{Kind: extent.Inline, Data: []byte("index"), Span: 5}},
		{{Kind: extent.Page, Object: object, Size: 4, Span: 90, Depth: 1}},
		{
			{Kind: extent.Shared, Object: object, Offset: 4, Size: 5, Span: 5},
			{Kind: extent.Own, Object: object, Size: 7, Span: 7},
		},
	}})
	return must(m.Seal())
}

func TestEveryDamagedByteIsNoticed(t *testing.T) {
	for i := range example() {
		flipped := example()
		flipped[i] ^= 0x10
		for _, damaged := range [][]byte{flipped, example()[:i]} {
			if _, err := decode(1, damaged); err == nil {
				t.Fatalf("damage at byte %d passed", i)
			}
		}
	}
	newer := example()
	newer[3]++
	if _, err := decode(1, newer); err == nil || !strings.Contains(err.Error(), "format 2") {
		t.Errorf("a newer format gave %v", err)
	}
}

// FuzzManifest corrects the checksum, so that its input reaches the decoder.
func FuzzManifest(f *testing.F) {
	f.Add(example()[prefixBytes:])
	f.Fuzz(func(t *testing.T, body []byte) {
		m, err := decode(1,
			append(binary.BigEndian.AppendUint32(append([]byte(magic), version), extent.Checksum(0, body)), body...))
		if err != nil {
			return
		}
		next := m.Next(1)
		for _, id := range m.SegmentIDs() {
			for _, list := range m.Segment(id).Streams {
				_ = list.Walk(0, func(page extent.Extent) (extent.List, error) {
					return extent.DecodePage(page, body)
				}, func(e extent.Extent, _ int64) bool {
					next.Release(e)
					return true
				})
			}
		}
		if _, err := next.Seal(); err != nil || len(next.Logs()) != len(m.LogIDs()) {
			t.Fatalf("the manifest after an accepted one is not readable: %v", err)
		}
	})
}

func TestOnlyEqualPartsAreShared(t *testing.T) {
	sealed := func(state string) *Manifest {
		m := (&Manifest{}).Next(7)
		m.SetLog(storage.LogImage{ID: 5, State: []byte(state)})
		return must(decode(1, must(m.Seal())))
	}
	m, same := sealed("ours"), sealed("ours")
	for _, other := range []*Manifest{nil, {}, sealed("else")} {
		m.ShareParts(other)
		if !reflect.DeepEqual(m.Logs(), same.Logs()) {
			t.Fatalf("the manifest has become %v", m.Logs())
		}
	}
	m.ShareParts(same)
	if m.table[0] != same.table[0] {
		t.Error("an equal part is held twice")
	}
}
