package manifest

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kbin"

	"skerry/internal/testkit/formattest"
	"skerry/internal/testkit/membucket"
	"skerry/tiering/internal/extent"
)

// newestIn returns the manifest that a fixture's bucket is read by.
func newestIn(t *testing.T, f formattest.Fixture) *Manifest {
	site := membucket.New()
	f.Walk(t, formattest.Bucket, func(key string, data []byte) {
		_, key, _ = strings.Cut(key, "/")
		if err := site.Put(t.Context(), key, slices.Clone(data)); err != nil {
			t.Fatal(err)
		}
	})
	numbers, listErr := List(t.Context(), site, 1)
	m, err := Load(t.Context(), site, slices.Max(append(numbers, 0)), nil)
	if err := errors.Join(listErr, err); err != nil {
		t.Fatal(err)
	}
	return m
}

// The server's tests read the fixtures. This one sees to it that they have each kind that the decoders accept.
func TestTheFixturesHoldEveryKindOfRecordAndExtent(t *testing.T) {
	records, extents, hasParents := map[kind]bool{}, map[extent.Kind]bool{}, false
	for _, f := range formattest.All(t) {
		m := newestIn(t, f)
		hasParents = hasParents || len(m.parents) > 0
		for r := range m.table.all() {
			records[r.kind] = records[r.kind] || len(r.value) > 0
		}
		for _, id := range m.SegmentIDs() {
			for _, stream := range m.Segment(id).Streams {
				for _, e := range stream {
					extents[e.Kind] = true
				}
			}
		}
	}
	if !hasParents {
		formattest.Lacks(t, "a manifest with parents")
	}
	for n := range int8(math.MaxInt8) {
		if (key{kind: kind(n)}).accepts(nil) && !records[kind(n)] {
			formattest.Lacks(t, "a manifest's record of kind %d", n)
		}
		sample := extent.List{{Kind: extent.Kind(n), Data: []byte{0}, Span: 1, Size: 1, Depth: 1}}
		if _, err := extent.Decode(&kbin.Reader{Src: sample.AppendTo(nil)}); err == nil && !extents[extent.Kind(n)] {
			formattest.Lacks(t, "an extent of kind %d", n)
		}
	}
}
