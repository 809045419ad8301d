package checkpoint

import (
	"cmp"
	"slices"
)

// Checkpoint is the store at one journal sequence number, or what has changed since an earlier one.
type Checkpoint struct {
	// Store is the state that belongs to no log. It is never split.
	Store []byte
	// Records are in order of log, kind and id, but for those that Publish is given.
	Records []Record
}

// A Record replaces any earlier one with its log, kind and id. One with an empty value only removes that.
type Record struct {
	Log   int64
	Kind  Kind
	ID    int64
	Value []byte
}

// Kind says which part of a log's state a record holds. All but Whole are up to the caller.
type Kind uint8

// Whole is the kind of record that replaces all of its log's in earlier checkpoints. Its id is 0.
const Whole Kind = 0

func compareKeys(a, b Record) int {
	return cmp.Or(cmp.Compare(a.Log, b.Log), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.ID, b.ID))
}

// ordered sorts the records in place, and returns them with only the later of any two that have one key.
func ordered(records []Record) []Record {
	slices.SortStableFunc(records, compareKeys)
	for i := 1; i < len(records); i++ {
		if compareKeys(records[i-1], records[i]) == 0 {
			once := slices.Clone(records)
			slices.Reverse(once)
			once = slices.CompactFunc(once, func(a, b Record) bool { return compareKeys(a, b) == 0 })
			slices.Reverse(once)
			return once
		}
	}
	return records
}

// merge returns what two lists in order come to. It keeps the empty records, which still older ones may need.
func merge(older, newer []Record) []Record {
	merged := make([]Record, 0, len(older)+len(newer))
	for _, record := range newer {
		for ; len(older) > 0 && compareKeys(older[0], record) < 0; older = older[1:] {
			merged = append(merged, older[0])
		}
		for len(older) > 0 && record.replaces(older[0]) {
			older = older[1:]
		}
		merged = append(merged, record)
	}
	return append(merged, older...)
}

func (r Record) replaces(older Record) bool {
	return r.Log == older.Log && (r.Kind == Whole || compareKeys(r, older) == 0)
}

// withoutEmpty leaves the given slice as it is.
func withoutEmpty(records []Record) []Record {
	empty := func(r Record) bool { return len(r.Value) == 0 }
	if !slices.ContainsFunc(records, empty) {
		return records
	}
	return slices.DeleteFunc(slices.Clone(records), empty)
}

// weigh is about how many bytes the records take in a file.
func weigh(records []Record) (bytes int) {
	const keyBytes = 8
	for _, r := range records {
		bytes += keyBytes + len(r.Value)
	}
	return bytes
}
