package offsets

import (
	"fmt"
	"slices"
	"strings"
)

const (
	// maxStagedBytes limits the offsets of all open transactions.
	maxStagedBytes = 8 << 20
	stagedOverhead = 160
)

// staging holds the offsets of open transactions. As in the compacted log, the
// record that was written last decides an offset, whenever its transaction commits.
type staging struct {
	byKey      map[Key][]staged // in the order of the log
	byProducer map[int64]map[Key]struct{}
	byGroup    map[string]int // how many are staged
	bytes      int
}

type staged struct {
	producerID int64
	Position
	superseded bool // by a later record that has taken effect
}

func stagedCost(key Key, metadata string) int { return stagedOverhead + cost(key, metadata) }

// RoomToStage reports the limit, if any, that refuses a transaction's offsets.
func (s *Store) RoomToStage(records []Record) error {
	bytes := s.staging.bytes
	for _, r := range records {
		bytes += stagedCost(r.Key, r.Metadata)
	}
	if bytes > maxStagedBytes {
		return fmt.Errorf("the offsets of all open transactions would exceed %d bytes", maxStagedBytes)
	}
	return nil
}

// Stage applies a record of a producer's open transaction.
func (s *Store) Stage(producerID int64, r Record) {
	st := &s.staging
	if st.byKey == nil {
		*st = staging{byKey: map[Key][]staged{}, byProducer: map[int64]map[Key]struct{}{}, byGroup: map[string]int{}}
	}
	r.Group, r.Topic, r.Metadata = strings.Clone(r.Group), strings.Clone(r.Topic), strings.Clone(r.Metadata)
	if i := st.find(r.Key, producerID); i >= 0 {
		st.remove(r.Key, i)
	}
	if st.byProducer[producerID] == nil {
		st.byProducer[producerID] = map[Key]struct{}{}
	}
	st.byProducer[producerID][r.Key] = struct{}{}
	st.byKey[r.Key] = append(st.byKey[r.Key], staged{producerID: producerID, Position: r.Position})
	st.byGroup[r.Group]++
	st.bytes += stagedCost(r.Key, r.Metadata)
}

// EndTransaction applies a producer's marker, which commits or discards the offsets that the producer has staged.
func (s *Store) EndTransaction(producerID int64, commit bool) {
	st := &s.staging
	for key := range st.byProducer[producerID] {
		i := st.find(key, producerID)
		if entry := st.byKey[key][i]; commit && !entry.superseded {
			s.set(key, entry.Position)
			markSuperseded(st.byKey[key][:i])
		}
		st.remove(key, i)
	}
}

// IsStaged reports whether an open transaction may yet change an offset.
func (s *Store) IsStaged(key Key) bool { return len(s.staging.byKey[key]) > 0 }

// supersede marks the staged offsets that a record outside any transaction overrides, and removes them if it is a
// tombstone.
func (st *staging) supersede(r Record) {
	markSuperseded(st.byKey[r.Key])
	for r.Deleted && len(st.byKey[r.Key]) > 0 {
		st.remove(r.Key, 0)
	}
}

func markSuperseded(entries []staged) {
	for i := range entries {
		entries[i].superseded = true
	}
}

func (st *staging) find(key Key, producerID int64) int {
	return slices.IndexFunc(st.byKey[key], func(entry staged) bool { return entry.producerID == producerID })
}

func (st *staging) remove(key Key, i int) {
	entry := st.byKey[key][i]
	st.bytes -= stagedCost(key, entry.Metadata)
	if st.byKey[key] = slices.Delete(st.byKey[key], i, i+1); len(st.byKey[key]) == 0 {
		delete(st.byKey, key)
	}
	delete(st.byProducer[entry.producerID], key)
	if len(st.byProducer[entry.producerID]) == 0 {
		delete(st.byProducer, entry.producerID)
	}
	if st.byGroup[key.Group]--; st.byGroup[key.Group] == 0 {
		delete(st.byGroup, key.Group)
	}
}

// appendOnlyStaged appends the matching keys that have no committed offset yet.
func (s *Store) appendOnlyStaged(keys []Key, matches func(Key) bool) []Key {
	for key := range s.staging.byKey {
		if !matches(key) {
			continue
		}
		if _, committed := s.Get(key); !committed {
			keys = append(keys, key)
		}
	}
	return keys
}
