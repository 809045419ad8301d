package offsets

import (
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"skerry/internal/base/clock"
)

func commit(group, topic string, partition int32, metadata string) Record {
	return Record{Key: Key{group, topic, partition}, Position: Position{Metadata: metadata, ExpiresAt: NoExpiry}}
}

// Every record goes through its stored form, in a buffer that is then overwritten.
func TestStoreMatchesAMap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		names := rapid.SampledFrom([]string{"", "a", "b"})
		store, model := New(rapid.SampledFrom([]int{0, 2000, 1 << 20}).Draw(t, "room")), map[Key]Position{}
		for range rapid.IntRange(1, 60).Draw(t, "records") {
			r := commit(names.Draw(t, "group"), names.Draw(t, "topic"), rapid.Int32Range(254, 257).Draw(t, "partition"),
				names.Draw(t, "metadata"))
			r.Offset, r.LeaderEpoch = rapid.Int64().Draw(t, "offset"), rapid.Int32().Draw(t, "epoch")
			model[r.Key] = r.Position
			if rapid.Bool().Draw(t, "delete") {
				r = Tombstone(r.Key)
				delete(model, r.Key)
			}
			key, value := r.Encode()
			decoded, err := Decode(key, value)
			if err != nil {
				t.Fatal(err)
			}
			store.Apply(decoded)
			clear(key)
			clear(value)
		}
		got := map[Key]Position{}
		for _, group := range []string{"", "a", "b"} {
			maps.Insert(got, store.All(group))
		}
		if diff := cmp.Diff(model, got); diff != "" {
			t.Fatal(diff)
		}
		for _, topic := range []string{"", "a", "b"} {
			_, keys := store.Deletion(map[string]bool{topic: true}, 1<<20, 0)
			for _, key := range keys {
				store.Apply(Tombstone(key))
			}
		}
		if store.bytes != 0 || store.unpackedBytes != 0 || store.unpacked.Len() != 0 || len(store.groups) != 0 {
			t.Fatalf("an emptied store counts %d bytes in %d groups", store.bytes, len(store.groups))
		}
	})
}

func TestRecordFormat(t *testing.T) {
	r := Record{
		Key:      Key{"g", "t", 2},
		Position: Position{Offset: 5, LeaderEpoch: 7, Metadata: "m", CommittedAt: 9, ExpiresAt: NoExpiry},
		TopicID:  [16]byte{15: 1},
	}
	key, value := r.Encode()
	const pad = "\x00\x00\x00\x00\x00\x00\x00"
	wantKey := "\x00\x01" + "\x00\x01g" + "\x00\x01t" + "\x00\x00\x00\x02"
	wantValue := "\x00\x04" + pad + "\x05" + "\x00\x00\x00\x07" + "\x02m" + pad + "\x09" + "\x01\x00\x10" + pad +
		pad + "\x00\x01"
	if string(key) != wantKey || string(value) != wantValue {
		t.Errorf("encoded as %q, %q", key, value)
	}
	if size := len(key) + len(value); size > r.EncodedSize() {
		t.Errorf("%d bytes, but EncodedSize is %d", size, r.EncodedSize())
	}

	r.ExpiresAt = 11
	if got, err := Decode(r.Encode()); err != nil || got.ExpiresAt != 11 || got.Offset != 5 {
		t.Errorf("a record with its own expiry came back as %+v, %v", got, err)
	}
}

func TestReplayOfAKnownOffsetDoesNotAllocate(t *testing.T) {
	store := New(1 << 20)
	key, value := commit("group", "topic", 3, "metadata").Encode()
	allocations := testing.AllocsPerRun(100, func() {
		r, _ := Decode(key, value)
		store.Apply(r)
	})
	if allocations != 0 || len(store.KeysOfGroup("group")) != 1 {
		t.Errorf("%v allocations for %v", allocations, store.KeysOfGroup("group"))
	}
}

func TestFullStoreStillMovesItsOffsets(t *testing.T) {
	store := New(2000)
	for i := int32(0); store.RoomFor([]Record{commit("g", "t", i, "")}) == nil; i++ {
		store.Apply(commit("g", "t", i, ""))
	}
	if store.bytes > 2000 || store.bytes < 1900 {
		t.Errorf("filled to %d of 2000 bytes", store.bytes)
	}
	if err := store.RoomFor([]Record{commit("g", "t", 0, "")}); err != nil {
		t.Errorf("moving an offset: %v", err)
	}
	if store.RoomFor([]Record{commit("g", "t", 0, strings.Repeat("m", 200))}) == nil {
		t.Error("metadata may grow past the limit")
	}
}

func TestExpiry(t *testing.T) {
	const day = 24 * time.Hour
	today := time.Date(2026, time.June, 1, 0, 0, 0, 0, time.UTC)
	type reading struct {
		wall    time.Time
		expired bool
	}
	for _, test := range []struct {
		name            string
		committed, idle time.Time
		ownRetention    time.Duration
		inUse           bool
		readings        []reading
	}{
		{name: "from the commit", committed: today, readings: []reading{
			{today.Add(7*day - time.Second), false}, {today.Add(7 * day), true},
		}},
		{name: "from when the group emptied", committed: today, idle: today.Add(day), readings: []reading{
			{today.Add(7 * day), false}, {today.Add(8 * day), true},
		}},
		{name: "from a commit after the group emptied", committed: today.Add(day), idle: today, readings: []reading{
			{today.Add(7 * day), false}, {today.Add(8 * day), true},
		}},
		{name: "the client's own retention", committed: today, idle: today.Add(day), ownRetention: 2 * day,
			readings: []reading{
				{today.Add(day), false}, {today.Add(2 * day), true},
			}},
		{name: "in use", committed: today, inUse: true, readings: []reading{{today.Add(99 * day), false}}},
	} {
		t.Run(test.name, func(t *testing.T) {
			r := commit("g", "t", 0, "")
			r.CommittedAt = test.committed.UnixMilli()
			if test.ownRetention != 0 {
				r.ExpiresAt = test.committed.Add(test.ownRetention).UnixMilli()
			}
			store, retention := New(1<<20), Retention{Period: 7 * day}
			store.Apply(r)
			for _, at := range test.readings {
				retention.Now = clock.Exactly(at.wall.UnixMilli())
				keys, othersRemain := store.Expired(&retention, "g", max(test.idle.UnixMilli(), 0),
					func(string) bool { return test.inUse })
				if (len(keys) == 1) != at.expired || othersRemain == at.expired {
					t.Errorf("at %v: expired %v, others remain: %v", at.wall, keys, othersRemain)
				}
			}
		})
	}
}
