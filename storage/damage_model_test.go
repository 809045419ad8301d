package storage

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"skerry/internal/testkit/memdisk"
	"skerry/protocol"
	"skerry/storage/internal/identity"
	"skerry/storage/internal/segment"
)

// acknowledged is all that a store has acknowledged.
type acknowledged struct {
	random       *rand.Rand
	logs         []LogID
	batches      map[LogID][]protocol.Batch
	lastID       int64
	transactions map[string]int // the records of each one that committed
}

func writeWorkload(t *testing.T, s *Store, random *rand.Rand) *acknowledged {
	h := &acknowledged{
		random: random, logs: []LogID{CatalogLog}, batches: map[LogID][]protocol.Batch{},
		transactions: map[string]int{},
	}
	ok(t, apply(s, func(c *Change) { c.Create(CatalogLog, LogConfig{Internal: true}) }))
	for range 2 {
		h.logs = append(h.logs, create(t, s, LogConfig{SegmentBytes: 150 << 10}).ID())
	}
	put := func(batch func() protocol.Batch, ids ...LogID) {
		ok(t, apply(s, func(c *Change) {
			for _, id := range ids {
				b := batch()
				c.Append(s.Log(id), b)
				h.batches[id] = append(h.batches[id], b)
			}
		}))
	}
	for step := range 60 {
		if step == 45 {
			ok(t, s.writer.Checkpoint())
		}
		put(func() protocol.Batch { return randomBatch(random, 1, 50) }, CatalogLog)
		put(func() protocol.Batch {
			return randomBatch(random, 1, []int{100, 3000, 3000, 40_000}[random.IntN(4)])
		}, h.logs[1+random.IntN(2)])
		if random.IntN(2) == 0 {
			continue
		}
		producer, name, commit := int64(1+random.IntN(2)), fmt.Sprint("transaction ", step), random.IntN(3) > 0
		both := h.logs[1:][:1+random.IntN(2)]
		for _, id := range both {
			put(func() protocol.Batch {
				return protocol.NewTransactionalBatch(producer, 0, 1, protocol.Record{Value: []byte(name)})
			}, id)
		}
		put(func() protocol.Batch { return protocol.NewMarker(producer, 0, commit, 0, 1) }, both...)
		if commit {
			h.transactions[name] = len(both)
		}
	}
	h.lastID = s.NewID()
	return h
}

// committedValues reads as a consumer with read_committed does, and returns the values of transactions.
func committedValues(t *testing.T, l *Log) (values []string) {
	t.Helper()
	for offset := l.Bounds().Start; offset < l.Bounds().Stable; {
		read, err := l.ReadCommitted(offset, 1<<20, true)
		ok(t, err)
		data := make([]byte, read.Records.Len())
		if len(data) == 0 {
			t.Fatalf("a consumer is stuck at offset %d of %+v", offset, read.Bounds)
		}
		ok(t, read.Records.ReadAt(data, 0))
		read.Records.Release()
		for _, b := range split(data) {
			offset = b.LastOffset() + 1
			i := slices.IndexFunc(read.Aborted, func(a protocol.AbortedTransaction) bool {
				return a.ProducerID == b.ProducerID() && a.FirstOffset <= b.BaseOffset()
			})
			if commit, _, isMarker := b.Marker(); isMarker && !commit && i >= 0 {
				read.Aborted = slices.Delete(read.Aborted, i, i+1)
			} else if b.IsTransactional() && !b.IsControl() && i < 0 {
				ok(t, b.Records(func(r protocol.Record) bool { values = append(values, string(r.Value)); return true }))
			}
		}
	}
	return values
}

// A harm damages a file at a position. It may return a block that cannot be read.
var harms = map[string]func(t *testing.T, d *memdisk.Disk, name string, at int) (badBlock int64){
	"flip": func(t *testing.T, d *memdisk.Disk, name string, at int) int64 { flip(t, d, name, at); return -1 },
	"truncate": func(t *testing.T, d *memdisk.Disk, name string, at int) int64 {
		ok(t, d.WriteFile(name, must(d.ReadFile(name))[:at]))
		return -1
	},
	"zero": func(t *testing.T, d *memdisk.Disk, name string, at int) int64 {
		data := must(d.ReadFile(name))
		clear(data[at:])
		ok(t, d.WriteFile(name, data))
		return -1
	},
	"delete": func(t *testing.T, d *memdisk.Disk, name string, _ int) int64 {
		ok(t, errors.Join(d.Remove(name), d.Sync(path.Dir(name))))
		return -1
	},
	"sector": func(_ *testing.T, _ *memdisk.Disk, _ string, at int) int64 { return int64(at) &^ 4095 },
}

// badSector fails the reads of a block until it is written again.
func badSector(d *memdisk.Disk, name string, block int64) {
	var remapped atomic.Bool
	d.Intercept(func(c memdisk.Call) (f memdisk.Fault) {
		hit := c.Name == name && c.Offset <= block && block < c.Offset+c.Length
		switch {
		case hit && (c.Kind == memdisk.Write || c.Kind == memdisk.WriteDurable), c.Kind == memdisk.Rename &&
			c.Name == "draft":
			remapped.Store(true)
		case hit && c.Kind == memdisk.Read && !remapped.Load():
			f.Err = syscall.EIO
		}
		return f
	})
}

type fileKind struct {
	prefix, suffix string
	harmless       bool // something else has the same
	all            bool // each such file is harmed
	atomic         bool // a transaction shows whole or not at all
}

var fileKinds = map[string]fileKind{
	"identity":         {prefix: identity.File, harmless: true},
	"checkpoint":       {prefix: "checkpoints/", harmless: true},
	"every checkpoint": {prefix: "checkpoints/", all: true, atomic: true},
	"journal":          {prefix: "journal/", atomic: true},
	"segment":          {prefix: "logs/100", suffix: segment.DataSuffix},
	"whole log":        {prefix: "logs/10000000001/", all: true},
	"index":            {suffix: indexSuffix, harmless: true},
	"aborts":           {suffix: abortsSuffix, harmless: true},
	"catalog":          {prefix: "logs/1/", harmless: true},
}

func TestEachKindOfFileCanBeDamaged(t *testing.T) {
	for kindName, kind := range fileKinds {
		for harm := range harms {
			t.Run(kindName+"/"+harm, func(t *testing.T) {
				for seed := range uint64(sized(1, 30)) {
					t.Run(fmt.Sprint(seed), func(t *testing.T) {
						synctest.Test(t, func(t *testing.T) {
							surviveDamage(t, kind, harm, seed<<8|uint64(len(kindName)*16+len(harm))&0xff)
						})
					})
				}
			})
		}
	}
}

// In this workload, the last segment's file has a hole at a position where the segment before it has a run.
func TestARebuildTellsTheRunsOfTwoSegmentsApart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { surviveDamage(t, fileKinds["every checkpoint"], "flip", 6<<8|4) })
}

func surviveDamage(t *testing.T, kind fileKind, harm string, seed uint64) {
	disk := memdisk.New(1)
	options := Options{
		FS: disk, JournalBytes: 1 << 20, TailBytes: 512 << 10, Logger: slog.New(slog.NewTextHandler(t.Output(), nil)),
	}
	s := open(t, options)
	h := writeWorkload(t, s, rand.New(rand.NewPCG(seed, 0)))
	// The last commit is vouched for by an empty one, which has nothing to lose.
	s.writer.HurryCommit(true)
	synctest.Wait()
	if h.random.IntN(4) == 0 {
		ok(t, s.Close())
	}
	options.FS = disk.Reboot()
	_ = s.Close()
	disk = options.FS.(*memdisk.Disk)

	names := slices.DeleteFunc(disk.Files(), func(name string) bool {
		return !strings.HasPrefix(name, kind.prefix) || !strings.HasSuffix(name, kind.suffix) ||
			len(writtenPart(disk, name)) == 0
	})
	if len(names) == 0 { // a light workload may seal no segment, and so write no side file
		if seed>>32 == 3 {
			t.Fatal("four workloads made no such file")
		}
		surviveDamage(t, kind, harm, seed+1<<32)
		return
	}
	if !kind.all {
		names = names[h.random.IntN(len(names)):][:1]
	}
	for _, name := range names {
		at := h.random.IntN(len(writtenPart(disk, name)))
		t.Logf("%s %s at %d", harm, name, at)
		if block := harms[harm](t, disk, name, at); block >= 0 {
			badSector(disk, name, block)
		}
	}
	before := contents(disk)
	_, foreseen := check(t, options, false)
	if !bytes.Equal(contents(disk), before) {
		t.Fatal("a check changed the directory")
	}

	if h.random.IntN(2) == 0 && harm != "sector" {
		options.FS = interruptRepair(t, options, 1+h.random.IntN(60))
	}
	s = open(t, options)
	ok(t, s.Err())
	if id := s.NewID(); id <= h.lastID {
		t.Errorf("id %x is not above %x", id, h.lastID)
	}
	for _, id := range h.logs {
		if s.Log(id) != nil { // any append must get through, in time
			patiently(t, func() error {
				return apply(s, func(c *Change) { c.Append(s.Log(id), protocol.NewBatch(2, protocol.Record{})) })
			})
		}
	}
	for range 2 {
		h.verify(t, s, kind)
		if ledger := s.Ledger(); ledger.Losses > 0 && len(foreseen) == 0 {
			t.Errorf("the check did not foresee %+v", ledger)
		}
		s = crash(t, s)
	}
	ok(t, s.Close())
	if _, left := check(t, s.options, true); len(left) > 0 {
		t.Errorf("a repair leaves %+v", left)
	}
	if _, left := check(t, s.options, false); len(left) > 0 {
		t.Errorf("a check after a repair finds %+v", left)
	}
}

// interruptRepair cuts the power at a step of recovery or mending, and returns the disk afterwards.
func interruptRepair(t *testing.T, options Options, step int) *memdisk.Disk {
	disk := options.FS.(*memdisk.Disk)
	disk.CutPowerAt(step)
	if c, err := OpenChecker(options, true); err == nil {
		_, _, _ = c.Check(t.Context(), func(int64, int64) {})
		defer c.Close()
	}
	return disk.Reboot()
}

// writtenPart leaves out the zeros at a file's end, and a journal file's label.
func writtenPart(d *memdisk.Disk, name string) []byte {
	data := must(d.ReadFile(name))
	if strings.HasPrefix(name, "journal/") {
		data = data[:len(data)-4096]
	}
	return bytes.TrimRight(data, "\x00")
}

func check(t *testing.T, options Options, repair bool) (dealt, left []Damage) {
	t.Helper()
	c, err := OpenChecker(options, repair)
	ok(t, err)
	dealt, left, err = c.Check(t.Context(), func(int64, int64) {})
	ok(t, errors.Join(err, c.Close()))
	return dealt, left
}

// patiently retries as a client does.
func patiently(t *testing.T, try func() error) {
	t.Helper()
	err := try()
	for i := 0; err != nil && i < 200; i++ {
		time.Sleep(time.Second)
		err = try()
	}
	ok(t, err)
}

func (h *acknowledged) verify(t *testing.T, s *Store, kind fileKind) {
	shown := map[string]int{}
	for _, id := range h.logs {
		l := s.Log(id)
		if l == nil {
			if s.Ledger().CatalogInDoubt && !kind.harmless {
				continue
			}
			t.Fatalf("log %x is gone unnoticed", id)
		}
		var data []byte
		patiently(t, func() (err error) { data, err = consume(l, 100<<10); return err })
		h.verifyLog(t, l, split(data), kind)
		patiently(t, func() error {
			r, err := l.ReadCommitted(l.Bounds().Start, 1, true)
			r.Records.Release()
			return err
		})
		for _, name := range committedValues(t, l) {
			shown[name]++
		}
	}
	for name, count := range shown {
		if want := h.transactions[name]; want == 0 || kind.atomic && count != want {
			t.Errorf("%s shows %d records, and committed %d", name, count, want)
		}
	}
	if kind.harmless && len(shown) != len(h.transactions) {
		t.Errorf("%d transactions show, of %d", len(shown), len(h.transactions))
	}
}

// verifyLog checks that each batch is there, or is reported, or that its offsets are now in a later epoch.
func (h *acknowledged) verifyLog(t *testing.T, l *Log, got []protocol.Batch, kind fileKind) {
	ledger := l.store.Ledger()
	if kind.harmless && (ledger.Losses > 0 || ledger.CatalogInDoubt || ledger.RemoteMayHaveMore) {
		t.Fatalf("the ledger has %+v", ledger)
	}
	for _, want := range h.batches[l.ID()] {
		offset := want.BaseOffset()
		i := slices.IndexFunc(got, func(b protocol.Batch) bool { return b.LastOffset() >= offset })
		reported := slices.ContainsFunc(ledger.Incidents, func(d Damage) bool {
			return d.Log == l.ID() && slices.ContainsFunc(d.Lost, func(r OffsetRange) bool {
				return r.First <= offset && offset <= r.Last
			})
		})
		switch {
		case i < 0:
			t.Fatalf("log %x ends before offset %d, even after an append", l.ID(), offset)
		case bytes.Equal(got[i], want):
		case kind.harmless:
			t.Fatalf("log %x has lost offset %d", l.ID(), offset)
		case got[i].LeaderEpoch() > want.LeaderEpoch() && ledger.SalvagedBoot > 0:
			return
		case got[i].IsControl() && (want.IsControl() || reported), got[i].Count() == 0 && reported:
		default:
			t.Fatalf("offset %d of log %x has changed unnoticed, to %d records at %d in epoch %d: %+v",
				offset, l.ID(), got[i].Count(), got[i].BaseOffset(), got[i].LeaderEpoch(), ledger)
		}
	}
}
