package extent

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

// objects is shared objects in memory. Each manifest has one.
type objects struct {
	data    map[Object][]byte
	live    map[Object]int64
	current Object
}

func (o *objects) store(data []byte) Extent {
	size := int64(len(data))
	e := Extent{
		Kind: Shared, Object: o.current, Offset: int64(len(o.data[o.current])), Size: size, Span: size,
		Checksum: Checksum(0, data),
	}
	o.data[o.current] = append(o.data[o.current], data...)
	o.live[o.current] += size
	return e
}

func (o *objects) read(e Extent) ([]byte, error) { return o.data[e.Object][e.Offset:][:e.Size], nil }

func (o *objects) load(page Extent) (List, error) {
	data, _ := o.read(page)
	return DecodePage(page, data)
}

func TestAStreamKeepsItsBytesThroughPagesAndMoves(t *testing.T) {
	o, random := &objects{data: map[Object][]byte{}, live: map[Object]int64{}}, rand.New(rand.NewPCG(1, 2))
	var list List
	var want []byte
	for o.current.Manifest = 1; o.current.Manifest < 3000; o.current.Manifest++ {
		if o.current.Manifest%100 == 0 {
			first := 1 + random.Int64N(o.current.Manifest-3)
			move := Move{
				From: []Object{{Manifest: first}, {Manifest: first + 1}, {Manifest: first + 2}},
				Load: o.load, Read: o.read, Store: o.store, Release: func(e Extent) { o.live[e.Object] -= e.Size },
			}
			var err error
			if list, _, err = move.Apply(list); err != nil {
				t.Fatal(err)
			}
			for _, emptied := range move.From {
				if o.live[emptied] != 0 {
					t.Fatalf("%d bytes of %s are still in use", o.live[emptied], emptied.Key())
				}
				delete(o.data, emptied)
			}
		}
		chunk := bytes.Repeat([]byte{byte(o.current.Manifest)}, 1+random.IntN(9))
		list, want = list.Append(o.store(chunk), o.store), append(want, chunk...)
		if len(list) > 3*pageExtents {
			t.Fatalf("the list has grown to %d extents", len(list))
		}
	}
	if list = list.Finish(o.store); len(list) != 1 || list[0].Depth != 3 {
		t.Fatalf("finished, it has %d extents, and the first is %d deep", len(list), list[0].Depth)
	}
	for _, from := range []int64{0, 1, list.Span() / 2, list.Span() - 1} {
		var got []byte
		err := list.Walk(from, o.load, func(e Extent, start int64) bool {
			if data, _ := o.read(e); e.Kind == Shared && Checksum(0, data) == e.Checksum {
				got = append(got, data[max(from-start, 0):]...)
			}
			return true
		})
		if err != nil || !bytes.Equal(got, want[from:]) {
			t.Fatalf("from byte %d: %d bytes that differ from the %d stored, %v", from, len(got), len(want[from:]), err)
		}
	}
}

func TestOnlyOurOwnKeysParse(t *testing.T) {
	want := Object{Manifest: 42, Writer: 0xfedcba98, Number: 3}
	if got, ok := ParseKey(want.Key()); !ok || got != want {
		t.Errorf("%s parsed as %+v", want.Key(), got)
	}
	for _, key := range []string{want.Key() + ".bak", "objects/42-1-3", "manifests/000000000042"} {
		if _, ok := ParseKey(key); ok {
			t.Errorf("%s passed for ours", key)
		}
	}
}
