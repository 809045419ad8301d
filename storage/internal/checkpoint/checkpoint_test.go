package checkpoint

import (
	"bytes"
	"errors"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"skerry/internal/testkit/limittest"
	"skerry/internal/testkit/memdisk"
)

const owner = 7

type key struct {
	log  int64
	kind Kind
	id   int64
}

// model is what a series must come to.
type model map[key][]byte

func (m model) after(records []Record) model {
	next := maps.Clone(m)
	for _, r := range ordered(records) {
		if r.Kind == Whole {
			maps.DeleteFunc(next, func(k key, _ []byte) bool { return k.log == r.Log })
		}
		next[key{r.Log, r.Kind, r.ID}] = r.Value
		if len(r.Value) == 0 {
			delete(next, key{r.Log, r.Kind, r.ID})
		}
	}
	return next
}

func (m model) is(c Checkpoint) bool {
	return len(m) == len(c.Records) && !slices.ContainsFunc(c.Records, func(r Record) bool {
		return !bytes.Equal(m[key{r.Log, r.Kind, r.ID}], r.Value)
	})
}

func randomChanges(random *rand.Rand, most int) (records []Record) {
	for range random.IntN(most) {
		r := Record{Log: random.Int64N(20), Kind: Kind(1 + random.IntN(2)), ID: random.Int64N(40)}
		if random.IntN(30) == 0 {
			r.Kind, r.ID = Whole, 0
		}
		if random.IntN(4) > 0 {
			r.Value = bytes.Repeat([]byte{byte(random.Int())}, 1+random.IntN(600))
		}
		records = append(records, r)
	}
	return records
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newSeries(t *testing.T, seed uint64, first []Record) (*memdisk.Disk, *Series) {
	disk := memdisk.New(seed)
	check(t, errors.Join(Create(disk, owner, Checkpoint{Records: first}), disk.Sync(".")))
	s, _, err := Open(disk, owner)
	check(t, err)
	return disk, s
}

func manyRecords(count int) (records []Record) {
	for id := range int64(count) {
		records = append(records, Record{Log: 1, Kind: 1, ID: id, Value: make([]byte, 400)})
	}
	return records
}

func TestAPowerCutAtAnyCallLeavesTheOldCheckpointOrTheNew(t *testing.T) {
	for step, finished := 1, false; !finished; step++ {
		random := rand.New(rand.NewPCG(1, 1))
		disk, s := newSeries(t, uint64(step), nil)
		disk.CutPowerAt(step)
		old, next, longest := model{}, model{}, 0
		for i := range 16 {
			changes := randomChanges(random, 4+400>>(i%8))
			next = old.after(changes)
			if s.Publish(Checkpoint{Records: changes}) != nil {
				break
			}
			old, finished, longest = next, i == 15, max(longest, len(s.chain))
		}
		if finished && longest < 3 {
			t.Fatalf("the chain never had more than %d files", longest)
		}
		disk = disk.Reboot()
		s, got, err := Open(disk, owner)
		check(t, err)
		if !old.is(got) && !next.is(got) || len(s.Flawed()) > 0 {
			t.Fatalf("a cut at step %d left %d records, of %d or %d, and flaws in %v",
				step, len(got.Records), len(old), len(next), s.Flawed())
		}
		check(t, s.Publish(Checkpoint{}))
		if numbers, _ := list(disk); len(numbers) != 2*len(s.chain) {
			t.Fatalf("after a cut at step %d, %v are left for a chain of %v", step, numbers, s.chain)
		}
	}
}

func TestEitherCopyOfAnyFileInTheChainWillDo(t *testing.T) {
	for harmed := range 9 {
		disk, s := newSeries(t, 1, manyRecords(400))
		want := model{}.after(manyRecords(400))
		for _, count := range []int{60, 10} {
			changes := manyRecords(count)
			changes[0].Value = []byte{byte(count)}
			check(t, s.Publish(Checkpoint{Records: changes}))
			want = want.after(changes)
		}
		files := names(s.chain[harmed/3].number)
		lost := [][]string{files[:1], files[1:], files[:]}[harmed%3]
		for _, name := range lost {
			check(t, disk.WriteFile(name, []byte("rot")))
		}
		s, got, err := Open(disk, owner)
		if len(lost) == 2 {
			if !errors.Is(err, ErrLost) {
				t.Fatalf("without %v, Open got %v", lost, err)
			}
			s.Restart()
			want = model{}
		} else {
			check(t, err)
			if !want.is(got) || !slices.Equal(s.Flawed(), lost) {
				t.Fatalf("without %v, there are %d records and flaws in %v", lost, len(got.Records), s.Flawed())
			}
		}
		check(t, s.Publish(Checkpoint{}))
		s, got, err = Open(disk, owner)
		check(t, err)
		if !want.is(got) || len(s.Flawed()) > 0 || len(disk.Files()) != 2 {
			t.Errorf("after the repair of %v, the files are %v", lost, disk.Files())
		}
	}
}

func TestBytesFollowWhatHasChanged(t *testing.T) {
	const rounds = 1000
	for _, existing := range []int{1000, 10_000} {
		random, all := rand.New(rand.NewPCG(1, 1)), manyRecords(existing)
		disk, s := newSeries(t, 1, all)
		before, longest := disk.Stats().BytesWritten, 0
		for range rounds {
			check(t, s.Publish(Checkpoint{Records: []Record{all[random.IntN(existing)]}}))
			longest = max(longest, len(s.chain))
		}
		if each := (disk.Stats().BytesWritten - before) / rounds; each > 10<<10 || longest > 12 {
			t.Errorf("of %d records, one costs %d bytes, in a chain of up to %d", existing, each, longest)
		}
		for range renewEvery - rounds + 1 {
			check(t, s.Publish(Checkpoint{}))
		}
		if s.chain[0].number == 1 {
			t.Error("the full file is never written again")
		}
	}
}

func TestAFullDiskPutsOffAMerge(t *testing.T) {
	disk, s := newSeries(t, 1, manyRecords(100))
	disk.Intercept(func(c memdisk.Call) (fault memdisk.Fault) {
		if c.Kind == memdisk.Allocate && c.Length > 35_000 {
			fault.Err = syscall.ENOSPC
		}
		return fault
	})
	changes := manyRecords(180)[100:]
	check(t, s.Publish(Checkpoint{Records: changes}))
	if _, got, err := Open(disk, owner); err != nil || len(got.Records) != 180 {
		t.Errorf("there are %d records: %v", len(got.Records), err)
	}
}

func TestAFileReadsBack(t *testing.T) {
	limittest.Each(t, 20, func(t *rapid.T) file {
		f := file{number: uint64(max(limittest.Natural(t), 1))}
		f.parent, f.Store = uint64(limittest.Natural(t))%f.number, limittest.Bytes(t, 1<<20)
		f.Records = ordered(limittest.Many(t, 70_000, func(t *rapid.T) Record {
			n := limittest.Number
			return Record{Log: n(t), Kind: Kind(n(t)), ID: n(t), Value: []byte{1}}
		}))
		f.Records = ordered(append(f.Records, Record{Value: append(limittest.Bytes(t, 1<<20), 1)}))
		return f
	}, func(f file) {
		got, err := decode(owner, f.number, encode(owner, f))
		if err != nil || got.parent != f.parent || !bytes.Equal(got.Store, f.Store) ||
			!reflect.DeepEqual(got.Records, f.Records) {
			t.Errorf("a file of %d records reads back as another: %v", len(f.Records), err)
		}
	})
}
