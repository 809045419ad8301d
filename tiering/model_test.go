package tiering

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"skerry/internal/base/bucket"
	"skerry/internal/testkit/membucket"
	"skerry/protocol"
	"skerry/storage"
)

// model is what a site's logs should show, whichever tier their bytes are in.
type model struct {
	events, table storage.LogID
	start         int64
	batches       []protocol.Batch  // of events, one offset each
	latest        map[string]string // of table
}

func (m model) clone() model {
	m.batches, m.latest = slices.Clone(m.batches), maps.Clone(m.latest)
	return m
}

// visible returns the offsets that read_committed shows.
func (m model) visible() (offsets []int64) {
	open, stable := map[int64][]int64{}, int64(len(m.batches))
	for _, b := range m.batches {
		id := b.ProducerID()
		if commit, _, isMarker := b.Marker(); isMarker {
			if commit {
				offsets = append(offsets, open[id]...)
			}
			delete(open, id)
		} else if b.IsTransactional() {
			open[id] = append(open[id], b.BaseOffset())
		} else {
			offsets = append(offsets, b.BaseOffset())
		}
	}
	for _, records := range open {
		stable = min(stable, records[0])
	}
	slices.Sort(offsets)
	return slices.DeleteFunc(offsets, func(offset int64) bool { return offset < m.start || offset >= stable })
}

func (b *box) produce(m *model) {
	for range 1 + b.random.IntN(60) {
		at, id := time.Now().UnixMilli()+int64(len(m.batches)+b.random.IntN(20)), b.random.Int64N(4)
		batch := protocol.NewBatch(at, b.record(b.random.IntN(20_000)))
		if id > 0 && b.random.IntN(2) == 0 {
			batch = protocol.NewMarker(id, 0, b.random.IntN(3) == 0, 0, at)
		} else if id > 0 {
			batch = protocol.NewTransactionalBatch(id, 0, at, b.record(b.random.IntN(20_000)))
		}
		update := b.record(b.random.IntN(6000))
		update.Key = fmt.Append(nil, b.random.IntN(100))
		b.apply(func(c *storage.Change) {
			c.Append(b.store.Log(m.events), batch)
			c.Append(b.store.Log(m.table), protocol.NewBatch(at, update))
		})
		m.batches, m.latest[string(update.Key)] = append(m.batches, batch), string(update.Value)
	}
}

// readCommitted filters as a consumer does, with only what each answer tells it.
func (b *box) readCommitted(id storage.LogID) (offsets []int64) {
	for offset := b.store.Log(id).Bounds().Start; ; {
		data, aborted, err := b.fetch(id, offset, b.random.IntN(600_000), true)
		ok(b, err)
		if len(data) == 0 {
			return offsets
		}
		for _, batch := range split(data) {
			i := slices.IndexFunc(aborted, func(a protocol.AbortedTransaction) bool {
				return a.ProducerID == batch.ProducerID() && a.FirstOffset <= batch.BaseOffset()
			})
			offset = batch.LastOffset() + 1
			if batch.IsControl() && i >= 0 {
				aborted = slices.Delete(aborted, i, i+1)
			} else if !batch.IsControl() && i < 0 {
				offsets = append(offsets, batch.BaseOffset())
			}
		}
	}
}

func (b *box) wantModel(m model) {
	b.Helper()
	kept := m.batches[m.start:]
	b.wantLog(m.events, slices.Concat(kept...))
	if got, want := b.readCommitted(m.events), m.visible(); !slices.Equal(got, want) {
		b.Fatalf("read_committed shows %v, want %v", got, want)
	}
	for i := 0; i < 5 && len(kept) > 0; i++ {
		target := kept[b.random.IntN(len(kept))]
		want := kept[slices.IndexFunc(kept, func(batch protocol.Batch) bool {
			return batch.MaxTimestamp() >= target.MaxTimestamp()
		})]
		if match, _, err := b.store.Log(m.events).FindByTime(target.MaxTimestamp()); err != nil ||
			match.Offset != want.BaseOffset() {
			b.Fatalf("a seek by time gave %+v, %v; want offset %d", match, err, want.BaseOffset())
		}
		if data, _, err := b.fetch(m.events, target.BaseOffset(), 1, false); !bytes.Equal(data, target) {
			b.Fatalf("a read at offset %d gave %d other bytes, %v", target.BaseOffset(), len(data), err)
		}
	}
	latest := map[string]string{}
	ok(b, b.store.Log(m.table).Scan(0, func(batch protocol.Batch) error {
		return batch.Records(func(r protocol.Record) bool { latest[string(r.Key)] = string(r.Value); return true })
	}))
	if !maps.Equal(latest, m.latest) {
		b.Fatal("the compacted log has lost its latest values")
	}
}

// flaky fails some requests before they take effect, and some after.
func flaky(seed uint64) membucket.Fault {
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(seed, 1))
	return func(bucket.Op, string) (before, after error) {
		mu.Lock()
		defer mu.Unlock()
		return map[int]error{0: errOutage}[random.IntN(8)], map[int]error{0: errOutage}[random.IntN(8)]
	}
}

func TestTiersNeverChangeWhatConsumersSee(t *testing.T) {
	for seed := range uint64(sized(1, 40)) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { inWorld(t, seed, playSite) })
	}
}

func playSite(w *world) {
	b, mirror := w.newBox(), w.newMirror()
	table := storage.LogConfig{LocalBytes: 1, Compact: true, MinDirtyRatio: 0.3}
	m := model{events: b.create(bounded), table: b.create(table), latest: map[string]string{}}
	for step := range 60 {
		switch w.random.IntN(12) {
		case 0:
			w.bucket.SetFault(nil)
			b = b.powerCut()
			must(b.tier.publishNext(w.Context(), w.now, 1<<20))
		case 1:
			m.start += w.random.Int64N((int64(len(m.batches))-m.start)/2 + 1)
			b.apply(func(c *storage.Change) { c.Trim(b.store.Log(m.events), m.start) })
		case 2:
			time.Sleep(time.Minute) // for compaction
		case 3, 4:
			w.bucket.SetFault(flaky(w.random.Uint64()))
			_ = b.round()
		case 5, 6:
			_ = b.tier.takeSnapshot(w.Context(), w.now)
			_, _ = b.tier.publishNext(w.Context(), w.now, 1+w.random.Int64N(500_000))
		default:
			b.produce(&m)
		}
		if step%20 < 19 {
			continue
		}
		w.bucket.SetFault(nil)
		time.Sleep(2 * time.Second) // for failed downloads to be forgotten
		ok(w, b.round())
		b.wantModel(m)
		ok(w, mirror.round())
		mirror.wantModel(m)
		if step == 39 {
			uploaded := m.clone()
			b.produce(&m)
			b.stop()
			b, m = w.restore(), uploaded
			b.wantModel(m)
		}
	}
	b.settle()
	time.Sleep(time.Minute)
	b.settle()
	w.wantTidyBucket()
	b.wantManifestOfTheStore()
	b.wantModel(m)
}
