package offsets

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"skerry/internal/base/clock"
)

// Whatever the order of the markers, the store must agree with a compacted log,
// in which the last record that is not open or aborted decides.
func TestStagedOffsetsFollowTheOrderOfTheLog(t *testing.T) {
	type written struct {
		offset, producer int64 // -1 for a tombstone, and for no transaction
		aborted          bool
	}
	key := Key{Group: "g", Topic: "t"}
	for seed := range uint64(300) {
		s, random := New(1<<20), rand.New(rand.NewPCG(seed, 0))
		var log []written
		for offset := range int64(30) {
			r, producer := Record{Key: key, Position: Position{Offset: offset}}, random.Int64N(3)
			switch action := random.IntN(10); action {
			case 0:
				s.Apply(Tombstone(key))
				log = []written{{offset: -1, producer: -1}}
			case 1:
				s.Apply(r)
				log = append(log, written{offset: offset, producer: -1})
			case 2, 3, 4, 5:
				s.EndTransaction(producer, action > 2)
				for i := range log {
					if log[i].producer == producer {
						log[i].producer, log[i].aborted = -1, action == 2
					}
				}
			default:
				s.Stage(producer, r)
				log = append(log, written{offset: offset, producer: producer})
			}
			want, open := int64(-1), false
			for _, w := range log {
				open = open || w.producer >= 0
				if w.producer < 0 && !w.aborted {
					want = w.offset
				}
			}
			got, found := s.Get(key)
			if found != (want >= 0) || found && got.Offset != want || s.IsStaged(key) != open ||
				(s.staging.bytes > 0) != open {
				t.Fatalf("seed %d: the store has %d (found: %v, staged: %v) after %+v",
					seed, got.Offset, found, s.IsStaged(key), log)
			}
		}
	}
}

func TestStagedOffsetsAreDeletedWithTheirOwnersButDoNotExpire(t *testing.T) {
	s, committed, fresh := New(1<<20), Key{Group: "g", Topic: "t"}, Key{Group: "h", Topic: "t"}
	s.Apply(Record{Key: committed, Position: Position{ExpiresAt: NoExpiry}})
	s.Stage(1, Record{Key: committed})
	s.Stage(1, Record{Key: fresh})
	_, ofTopic := s.Deletion(map[string]bool{"t": true}, 1<<20, 0)
	if ofGroup := s.KeysOfGroup("h"); len(ofTopic) != 2 || len(ofGroup) != 1 {
		t.Errorf("the topic has %v, and the group %v", ofTopic, ofGroup)
	}
	retention := Retention{Now: clock.Exactly(time.Now().UnixMilli())}
	for _, groupID := range []string{"g", "h"} {
		keys, othersRemain := s.Expired(&retention, groupID, 0, func(string) bool { return false })
		if len(keys) > 0 || !othersRemain {
			t.Errorf("group %s loses %v, and keeps others: %v", groupID, keys, othersRemain)
		}
	}
	large := []Record{{Key: fresh, Position: Position{Metadata: strings.Repeat("m", maxStagedBytes/2)}}}
	before := s.RoomToStage(large)
	s.Stage(2, large[0])
	if after := s.RoomToStage(large); before != nil || after == nil {
		t.Errorf("the first half of the limit got %v, and the second %v", before, after)
	}
}
