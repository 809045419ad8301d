package delays

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kbin"

	"skerry/protocol"
)

// levels is the logs beneath an index, as entries by offset.
type levels struct {
	t       *testing.T
	entries [1 + Merged][]Entry
	x       Index
	written int
}

func (s *levels) store(level uint8, pages []Page) {
	for _, page := range pages {
		batch := protocol.NewBatch(0, page...)
		batch.Stamp(int64(len(s.entries[level])), 0)
		var err error
		if s.entries[level], err = AppendEntries(s.entries[level], batch, level, 0); err != nil {
			s.t.Fatal(err)
		}
		s.written += len(page)
	}
}

func (s *levels) read(level uint8, offset int64) ([]Entry, error) {
	if offset < s.x.Floor(level) {
		s.t.Fatalf("read offset %d of level %d, which could have been trimmed", offset, level)
	}
	return s.entries[level][offset:min(offset+5, int64(len(s.entries[level])))], nil
}

func (s *levels) add(source int64, size int, dues ...int64) {
	var entries []Entry
	for i, due := range dues {
		batch := protocol.NewBatch(0, protocol.Record{Value: make([]byte, size)})
		batch.Stamp(source+int64(i), 0)
		entries = append(entries, Entry{Due: due, Source: source + int64(i), Batch: batch})
	}
	s.store(Fresh, s.x.Add(entries))
}

func (s *levels) merge(maxBytes int) {
	next := s.x.Clone()
	pages, _ := next.Merge(s.read, maxBytes)
	s.x = next
	s.store(Merged, pages)
}

func (s *levels) take(now, count int64) []Entry {
	next := s.x.Clone()
	taken, _ := next.Take(s.read, now, count, math.MaxInt)
	s.x = next
	return taken
}

func TestIndexAgreesWithASortedList(t *testing.T) {
	for seed := range uint64(3) {
		random := rand.New(rand.NewPCG(seed, 0))
		s, dueOf := &levels{t: t}, map[int64]int64{}
		var model []int64
		var source int64
		for now := range int64(1500) {
			switch random.IntN(8) {
			case 0, 1, 2:
				dues := make([]int64, 1+random.IntN(9))
				for i := range dues {
					dues[i] = now + random.Int64N(800)
					dueOf[source+int64(i)] = dues[i]
				}
				s.add(source, 100, dues...)
				source, model = source+int64(len(dues)), slices.Sorted(slices.Values(append(model, dues...)))
			case 3, 4, 5:
				s.merge(1 + random.IntN(20_000))
			case 6:
				for _, e := range s.take(now, 40) {
					if e.Due != model[0] || e.Due != dueOf[e.Source] || e.Due > now ||
						s.entries[e.Level][e.Offset].Source != e.Source {
						t.Fatalf("seed %d: at %d took %d, due %d; the earliest is due %d",
							seed, now, e.Source, e.Due, model[0])
					}
					model, dueOf[e.Source] = model[1:], -1
				}
			case 7:
				s.x = Read(&kbin.Reader{Src: s.x.AppendTo(nil)})
			}
			if s.x.Len() != int64(len(model)) || len(model) > 0 && s.x.NextDue() != model[0] {
				t.Fatalf("seed %d: %d entries from %d in %d runs; want %d",
					seed, s.x.Len(), s.x.NextDue(), len(s.x.runs), len(model))
			}
		}
	}
}

func TestWritesPerRecord(t *testing.T) {
	const count = 5_000
	random := rand.New(rand.NewPCG(1, 0))
	for name, c := range map[string]struct {
		due  func(i int64) int64
		most int
	}{
		"equal delays":  {func(i int64) int64 { return i }, count},
		"random delays": {func(int64) int64 { return random.Int64() }, 6 * count},
	} {
		s := &levels{t: t}
		for i := range int64(count) {
			for s.add(i, 100, c.due(i)); s.x.NeedsMerge(); {
				s.merge(1 << 20)
			}
		}
		if s.written > c.most || len(s.x.runs) > 4*fanIn {
			t.Errorf("%s: %d records were written %d times, into %d runs", name, count, s.written, len(s.x.runs))
		}
	}
}

func TestAFarRecordDoesNotPinItsLevel(t *testing.T) {
	s := &levels{t: t}
	s.add(0, 1, math.MaxInt64-1)
	for now := range int64(20) {
		s.add(1+now, 1<<20, now)
		s.take(now, 1)
		if s.x.NeedsMerge() {
			s.merge(1 << 20)
		}
	}
	if s.x.Floor(Fresh) != 21 || s.x.Len() != 1 {
		t.Errorf("%d entries are left, and the level is needed from %d", s.x.Len(), s.x.Floor(Fresh))
	}
}
