package storage

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"skerry/internal/testkit/memdisk"
	"skerry/protocol"
	"skerry/storage/internal/producers"
	"skerry/storage/internal/segment"
	"skerry/storage/internal/writer"
)

// history is what a workload asked of a store, and what it was told is durable.
type history struct {
	random        *rand.Rand
	logs          []*logHistory
	pairs         [][2]placed // batches that went into one Change
	transactional bool        // half of the steps are transactions
}

type logHistory struct {
	id       LogID
	batches  []protocol.Batch
	sequence int32
	// Each of these has been acknowledged.
	created, deleted bool
	acked            int
	start            int64
	// Each of these has been asked for.
	deleting bool
	trimming int64
}

type placed struct {
	log   *logHistory
	index int
}

const testProducer = 7

var rollOften = LogConfig{SegmentBytes: 96 << 10}

// play runs a seeded workload until it ends or the disk fails.
func (h *history) play(s *Store, steps int) error {
	for _, lh := range h.logs {
		if l := s.Log(lh.id); l != nil {
			l.Configure(rollOften)
		}
	}
	for range steps {
		live := slices.DeleteFunc(slices.Clone(h.logs), func(lh *logHistory) bool { return lh.deleting })
		h.random.Shuffle(len(live), func(i, j int) { live[i], live[j] = live[j], live[i] })
		var err error
		switch n := h.random.IntN(100); {
		case len(live) < 3:
			err = h.create(s)
		case h.transactional && h.random.IntN(2) == 0:
			err = h.transact(s, live)
		case n < 70:
			err = h.produce(s, live)
		case n < 84:
			err = h.commitPair(s, live[0], live[1])
		case n < 92:
			err = errors.Join(s.writer.Checkpoint(), s.cleaner.RemoveObsolete())
		case n < 98:
			err = h.trim(s, live[0])
		default:
			live[0].deleting = true
			err = apply(s, func(c *Change) { c.Delete(s.Log(live[0].id)) })
			live[0].deleted = err == nil
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (h *history) create(s *Store) error {
	lh := &logHistory{id: LogID(s.NewID())}
	h.logs = append(h.logs, lh)
	err := apply(s, func(c *Change) { c.Create(lh.id, rollOften) })
	lh.created = err == nil
	return err
}

func (h *history) nextBatch() protocol.Batch {
	sizes := []int{10, 200, 3000, 6000, 30_000}
	return randomBatch(h.random, 1000, h.random.IntN(sizes[h.random.IntN(len(sizes))]))
}

// produce keeps several commits in flight, and now and then a checkpoint beside them.
func (h *history) produce(s *Store, live []*logHistory) error {
	var sent []placed
	var seqs []Seq
	for range 1 + h.random.IntN(5) {
		lh := live[h.random.IntN(len(live))]
		b := fromProducer(h.nextBatch(), testProducer, 0, lh.sequence)
		stored, err := s.Log(lh.id).Append(b, 1000)
		if err != nil {
			return err
		}
		lh.batches, lh.sequence = append(lh.batches, b), lh.sequence+b.Count()
		sent, seqs = append(sent, placed{lh, len(lh.batches)}), append(seqs, stored.Seq)
		if h.random.IntN(2) == 0 {
			s.writer.HurryCommit(false)
		}
		if h.random.IntN(20) == 0 {
			s.writer.RequestCheckpoint()
		}
	}
	for i, p := range sent {
		if err := s.Wait(context.Background(), seqs[i]); err != nil {
			return err
		}
		p.log.acked = p.index
	}
	return nil
}

// commitPair is how a coordinator stores offsets: atomically, beside other records.
func (h *history) commitPair(s *Store, a, b *logHistory) error {
	var change Change
	first, second := h.nextBatch(), randomBatch(h.random, 1000, 40)
	change.Append(s.Log(a.id), first)
	change.Append(s.Log(b.id), second)
	seq, err := s.Apply(&change)
	if err != nil {
		return err
	}
	h.pairs = append(h.pairs, [2]placed{{a, len(a.batches)}, {b, len(b.batches)}})
	a.batches, b.batches = append(a.batches, first), append(b.batches, second)
	if err = s.Wait(context.Background(), seq); err == nil {
		a.acked, b.acked = len(a.batches), len(b.batches)
	}
	return err
}

func (h *history) trim(s *Store, lh *logHistory) error {
	if lh.acked == 0 {
		return nil
	}
	lh.trimming = max(lh.start, lh.batches[h.random.IntN(lh.acked)].BaseOffset())
	err := apply(s, func(c *Change) { c.Trim(s.Log(lh.id), lh.trimming) })
	if err == nil {
		lh.start = lh.trimming
	}
	return err
}

// check compares a recovered store with the history. What survived counts as
// acknowledged from then on, because consumers may have read it.
func (h *history) check(s *Store) error {
	// Salvage could hide a missing sync, and a power cut alone must never need it.
	if ledger := s.Ledger(); ledger.Losses > 0 {
		return fmt.Errorf("recovery reports a loss: %+v", ledger.Incidents)
	}
	for _, lh := range h.logs {
		l := s.Log(lh.id)
		switch {
		case l == nil && lh.created && !lh.deleting:
			return fmt.Errorf("log %x is lost", lh.id)
		case l != nil && lh.deleted:
			return fmt.Errorf("log %x is back after its deletion", lh.id)
		case l != nil:
			if err := lh.check(l); err != nil {
				return fmt.Errorf("log %x: %w", lh.id, err)
			}
		}
		lh.created, lh.deleting, lh.deleted = true, l == nil, l == nil
	}
	var whole [][2]placed
	for _, pair := range h.pairs {
		a, b := pair[0].index < len(pair[0].log.batches), pair[1].index < len(pair[1].log.batches)
		if a != b && !pair[0].log.deleted && !pair[1].log.deleted {
			return errors.New("half of a change survived")
		}
		if a && b {
			whole = append(whole, pair)
		}
	}
	h.pairs = whole
	return nil
}

func (lh *logHistory) check(l *Log) error {
	bounds := l.Bounds()
	if bounds.Start != lh.start && bounds.Start != lh.trimming {
		return fmt.Errorf("it starts at %d, not at %d", bounds.Start, lh.start)
	}
	kept := slices.DeleteFunc(slices.Clone(lh.batches), func(b protocol.Batch) bool {
		return b.BaseOffset() >= bounds.End
	})
	if len(kept) < lh.acked {
		return fmt.Errorf("%d batches were acknowledged, but it has %d", lh.acked, len(kept))
	}
	got, err := consume(l, 20_000)
	if err != nil {
		return err
	}
	want := slices.DeleteFunc(slices.Clone(kept), func(b protocol.Batch) bool { return b.BaseOffset() < bounds.Start })
	if !bytes.Equal(got, join(want)) {
		return errors.New("its bytes differ from those written")
	}
	lh.batches, lh.acked, lh.start, lh.trimming, lh.sequence = kept, len(kept), bounds.Start, bounds.Start, 0

	idempotent := slices.DeleteFunc(slices.Clone(kept), func(b protocol.Batch) bool {
		return b.ProducerID() != testProducer
	})
	for _, b := range idempotent[max(len(idempotent)-5, 0):] {
		var first *producers.Batch
		l.store.writer.Inspect(func(writer.Internals) { first, err = l.log.Partition.CheckProducer(b, false) })
		if err != nil || first == nil || first.Offset != b.BaseOffset() {
			return fmt.Errorf("a retry of the batch at %d would not get that offset (%w)", b.BaseOffset(), err)
		}
		lh.sequence = b.BaseSequence() + b.Count()
	}
	return errors.Join(checkIsolation(l, kept), checkFencing(l, kept))
}

// run opens a store, checks it, plays on and closes it. Only a failed check or
// an error with the power still on is returned.
func (h *history) run(disk *memdisk.Disk, steps int) error {
	s, err := Open(tiny(disk))
	if err == nil {
		if err = s.Err(); err == nil {
			if err := h.check(s); err != nil && powered(disk) {
				_ = s.Close()
				return err
			} else if err == nil {
				err = h.play(s, steps)
				if err != nil && powered(disk) {
					_ = s.Close()
					return err
				}
			}
		}
		err = errors.Join(err, s.Close())
	}
	if powered(disk) {
		return err
	}
	return nil
}

func powered(disk *memdisk.Disk) bool {
	_, err := disk.List(".")
	return err == nil
}

// cutEverywhere cuts the power at each step of a workload in turn. The store then
// fails again, early in its next run, by a second cut that may follow a kill.
func cutEverywhere(seed uint64, transactional bool, fault func(memdisk.Call) memdisk.Fault) (cuts int, err error) {
	for step := 1; ; step++ {
		h := &history{random: rand.New(rand.NewPCG(seed, 1)), transactional: transactional}
		disk := memdisk.New(seed<<32 | uint64(step))
		disk.Intercept(fault)
		disk.CutPowerAt(step)
		if err := h.run(disk, 45); err != nil || powered(disk) {
			return step - 1, err
		}
		if step%3 == 0 {
			disk = disk.Restart()
		} else {
			disk = disk.Reboot()
		}
		disk.CutPowerAt(1 + h.random.IntN(40))
		err := h.run(disk, 4)
		if err == nil {
			disk = disk.Reboot()
			err = h.run(disk, 2)
		}
		if err == nil && disk.OpenFiles() > 0 {
			err = errors.New("files were left open")
		}
		if err != nil {
			return step, fmt.Errorf("seed %d, cut at step %d: %w", seed, step, err)
		}
	}
}

func TestPowerCutAtEveryWriteLosesNothingAcknowledged(t *testing.T) {
	t.Parallel()
	total := 0
	for seed := range uint64(sized(2, 60)) {
		cuts, err := cutEverywhere(seed, seed%2 == 1, nil)
		ok(t, err)
		total += cuts
		if cuts < 100 {
			t.Fatalf("seed %d has only %d writes to cut", seed, cuts)
		}
	}
	t.Logf("%d power cuts, each followed by a second", total)
}

// The test above means something only if it can fail.
func TestPowerCutsCatchEachMissingSync(t *testing.T) {
	t.Parallel()
	for name, skip := range map[string]func(memdisk.Call) bool{
		"journal": func(c memdisk.Call) bool {
			return c.Kind == memdisk.WriteDurable && strings.HasPrefix(c.Name, "journal/")
		},
		"run": func(c memdisk.Call) bool {
			return c.Kind == memdisk.WriteDurable && strings.HasSuffix(c.Name, segment.DataSuffix)
		},
		"segment": func(c memdisk.Call) bool {
			return c.Kind == memdisk.Sync && strings.HasSuffix(c.Name, segment.DataSuffix)
		},
		"directory":  func(c memdisk.Call) bool { return c.Kind == memdisk.Sync && c.Name == segment.LogsDir },
		"checkpoint": func(c memdisk.Call) bool { return c.Kind == memdisk.Sync && c.Name == "checkpoints/draft" },
	} {
		t.Run(name, func(t *testing.T) {
			_, err := cutEverywhere(0, false, func(c memdisk.Call) memdisk.Fault {
				return memdisk.Fault{SkipSync: skip(c)}
			})
			if err == nil {
				t.Fatal("no loss was noticed")
			}
			t.Log(err)
		})
	}
}

// A kill leaves a run that can be read but is not durable, and power then fails during recovery.
func TestRecoveryRewritesNoBlockOnTheWordOfAnUnsyncedRun(t *testing.T) {
	t.Parallel()
	for seed := range uint64(600) {
		random, disk := rand.New(rand.NewPCG(seed, 0)), memdisk.New(seed)
		s := open(t, tiny(disk))
		l := create(t, s, LogConfig{})
		acked := randomBatch(random, 1000, 1000)
		write(t, l, acked)
		s = reopen(t, s)

		stored := must(s.Log(l.ID()).Append(randomBatch(random, 1000, 20_000), 1000))
		disk.CutPowerAt(2) // of the commit's two writes
		if s.Wait(t.Context(), stored.Seq) == nil {
			t.Fatal("the commit outlived the kill")
		}
		disk = disk.Restart()
		_ = s.Close()

		disk.CutPowerAt(1 + int(seed%14))
		if s, err := Open(tiny(disk)); err == nil {
			_ = s.Close()
		}
		s = open(t, tiny(disk.Reboot()))
		got, err := consume(s.Log(l.ID()), 100<<10)
		if err != nil || !bytes.HasPrefix(got, acked) {
			t.Fatalf("seed %d: the acknowledged batch is lost: %v", seed, err)
		}
		_ = s.Close()
	}
}
