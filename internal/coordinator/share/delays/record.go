package delays

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"

	"skerry/protocol"
)

// A Page is entries that are stored as one batch. Each is a record whose key is
// a version byte and its due time in 8, and whose value is Entry.Batch.
type Page []protocol.Record

const (
	// pageBytes is the size at which a page is closed.
	pageBytes = 16 << 10

	entryVersion = 1
	keyBytes     = 9
)

var errEntry = errors.New("an entry of the index of delays is damaged, or from a newer version")

func paginate(entries []Entry) (pages []Page) {
	records, keys := make([]protocol.Record, len(entries)), make([]byte, 0, keyBytes*len(entries))
	first, size := 0, 0
	for i, e := range entries {
		keys = binary.BigEndian.AppendUint64(append(keys, entryVersion), uint64(e.Due))
		records[i] = protocol.Record{Key: keys[i*keyBytes:], Value: e.Batch}
		if size += len(e.Batch); size >= pageBytes || i == len(entries)-1 {
			pages, first, size = append(pages, records[first:i+1]), i+1, 0
		}
	}
	return pages
}

// AppendEntries appends those of a stored page from an offset on. They point into the page.
func AppendEntries(entries []Entry, page protocol.Batch, level uint8, from int64) ([]Entry, error) {
	sound := true
	entries = slices.Grow(entries, min(int(page.Count()), pageBytes/protocol.BatchHeaderSize))
	err := page.Records(func(r protocol.Record) bool {
		sound = len(r.Key) == keyBytes && r.Key[0] == entryVersion && len(r.Value) >= protocol.BatchHeaderSize
		if sound && r.Offset >= from {
			entries = append(entries, Entry{
				Due: int64(binary.BigEndian.Uint64(r.Key[1:])), Batch: r.Value,
				Source: protocol.Batch(r.Value).BaseOffset(), Level: level, Offset: r.Offset,
			})
		}
		return sound
	})
	if !sound {
		err = errEntry
	}
	return entries, err
}

// AppendTo appends the index, all as varints:
//
//	{ end written } for each level, runCount { level next end due lastDue bytes endPosition }...
func (x *Index) AppendTo(dst []byte) []byte {
	numbers := []int64{
		x.levels[Fresh].end, x.levels[Fresh].written, x.levels[Merged].end, x.levels[Merged].written,
		int64(len(x.runs)),
	}
	for _, r := range x.runs {
		numbers = append(numbers, int64(r.level), r.next, r.end, r.due, r.lastDue, r.bytes, r.endPosition)
	}
	for _, n := range numbers {
		dst = kbin.AppendVarlong(dst, n)
	}
	return dst
}

// Read is the reverse of AppendTo. The caller checks the reader.
func Read(in *kbin.Reader) (x Index) {
	x.levels[Fresh] = level{in.Varlong(), in.Varlong()}
	x.levels[Merged] = level{in.Varlong(), in.Varlong()}
	for n := in.Varlong(); n > 0 && in.Ok(); n-- {
		x.runs = append(x.runs, run{
			level: uint8(in.Varlong()), next: in.Varlong(), end: in.Varlong(),
			due: in.Varlong(), lastDue: in.Varlong(), bytes: in.Varlong(), endPosition: in.Varlong(),
		})
	}
	return x
}
