package tiering

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"skerry/internal/base/bucket"
	"skerry/internal/config"
	"skerry/internal/health"
	"skerry/internal/testkit/membucket"
	"skerry/internal/testkit/memdisk"
	"skerry/protocol"
	"skerry/storage"
	"skerry/tiering/internal/extent"
	"skerry/tiering/internal/manifest"
)

const (
	siteName = "north-7"
	interval = 5 * time.Minute
)

var (
	errOutage = errors.New("the uplink is down")
	// bounded keeps about two of the smallest units of eviction on the disk.
	bounded = storage.LogConfig{LocalBytes: 512 << 10}
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// sized picks a test's size: reduced, or full under `make soak`.
func sized(reduced, full int) int {
	if os.Getenv("SKERRY_SOAK") == "1" {
		return full
	}
	return reduced
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// world is a bucket, a clock for tiering, and what the boxes around them should hold.
type world struct {
	*testing.T
	bucket  *membucket.Bucket
	site    bucket.Bucket
	random  *rand.Rand
	now     time.Time
	configs map[storage.LogID]storage.LogConfig
	noise   []byte
}

// inWorld runs a test in a bubble, where storage's own timers take no time.
func inWorld(t *testing.T, seed uint64, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{
			T: t, bucket: membucket.New(), random: rand.New(rand.NewPCG(seed, 7)), now: time.Now(),
			configs: map[storage.LogID]storage.LogConfig{},
		}
		w.site, w.noise = bucket.Within(w.bucket, siteName+"/"), make([]byte, 128<<10)
		_, _ = rand.NewChaCha8([32]byte{byte(seed)}).Read(w.noise)
		test(w)
	})
}

// box is a broker's storage and tier.
type box struct {
	*world
	disk   *memdisk.Disk
	store  *storage.Store
	client *Client
	tier   *Tier
}

func (w *world) newClient() *Client {
	settings := &config.Tiering{Bucket: "edge", Prefix: "{site}", UploadInterval: interval}
	client := must(Open(Options{Settings: settings, Bucket: w.bucket, CacheBytes: 8 << 20}))
	client.random = rand.New(rand.NewPCG(w.random.Uint64(), 0)).Uint32
	w.Cleanup(client.Close)
	return client
}

func (w *world) openBox(disk *memdisk.Disk, client *Client, origin storage.Origin) *box {
	b := &box{world: w, disk: disk, client: client}
	b.store = must(storage.Open(storage.Options{
		FS: disk, Remote: client.Remote(), Origin: origin, JournalBytes: 2 << 20, TailBytes: 2 << 20,
		Tuning: storage.Tuning{RetentionInterval: time.Minute},
	}))
	w.Cleanup(b.stop)
	return b
}

func (b *box) stop() {
	b.client.Close()
	_ = b.store.Close() // its disk may have lost power
}

func (b *box) attach() *box {
	for id, config := range b.configs {
		if l := b.store.Log(id); l != nil {
			l.Configure(config)
		}
	}
	return b.openTier(siteName)
}

func (b *box) openTier(site string) *box {
	b.tier = must(b.client.OpenTier(TierOptions{
		Store: b.store, Site: site, Partitions: b.partitions,
		ShowTopics: func(context.Context, *storage.Log) error { return nil },
	}))
	return b
}

// partitions gives each log a topic that is named after its id.
func (w *world) partitions() map[storage.LogID]Partition {
	partitions := map[storage.LogID]Partition{}
	for id := range w.configs {
		partitions[id] = Partition{Topic: fmt.Sprint(id)}
	}
	return partitions
}

// collect deletes from the bucket what has been obsolete for the grace period, as of now.
func (b *box) collect(now time.Time) (err error) {
	b.tier.siteLock.Lock()
	defer b.tier.siteLock.Unlock()
	for more := b.tier.writer != nil; more && err == nil; {
		more, err = b.tier.writer.Collect(b.Context(), now)
	}
	return err
}

func provenAt(status *health.Tiering) time.Time { return *cmp.Or(status.Proof.ProvenAt, &time.Time{}) }

func (w *world) boot(disk *memdisk.Disk) *box {
	return w.openBox(disk, w.newClient(), storage.Origin{}).attach()
}
func (w *world) newBox() *box { return w.boot(memdisk.New(w.random.Uint64())) }

// powerCut returns the box that comes up afterwards.
func (b *box) powerCut() *box {
	disk := b.disk.Reboot()
	b.stop()
	return b.boot(disk)
}

func (w *world) restore() *box {
	client := w.newClient()
	claim := must(client.Claim(w.Context(), ""))
	b := w.openBox(memdisk.New(1), client, claim.Origin)
	ok(w, claim.Restore(w.Context(), b.store, func(_, _ int64) {}))
	return b.attach()
}

func (w *world) newMirror() *box {
	b := w.openBox(memdisk.New(1), w.newClient(), storage.Origin{Boot: storage.MirrorBoot})
	return b.openTier(siteName)
}

func (b *box) apply(fill func(*storage.Change)) {
	var change storage.Change
	fill(&change)
	ok(b, b.store.Wait(b.Context(), must(b.store.Apply(&change))))
}

func (b *box) create(config storage.LogConfig) storage.LogID {
	id := storage.LogID(b.store.NewID())
	b.configs[id] = config
	b.apply(func(c *storage.Change) { c.Create(id, config) })
	return id
}

func (w *world) record(size int) protocol.Record {
	return protocol.Record{Value: w.noise[w.random.IntN(len(w.noise)-size):][:size]}
}

// write appends so many batches, and returns their bytes as stored.
func (b *box) write(id storage.LogID, batches, size int) (written []byte) {
	var last storage.Appended
	for range batches {
		batch := protocol.NewBatch(time.Now().UnixMilli(), b.record(size))
		last, written = must(b.store.Log(id).Append(batch, time.Now().UnixMilli())), append(written, batch...)
	}
	ok(b, b.store.Wait(b.Context(), last.Seq))
	return written
}

// round moves the clock on by an upload interval, and does what is then due.
func (b *box) round() error {
	b.now = b.now.Add(interval)
	if err := b.tier.syncAt(b.Context(), b.now); err != nil {
		return err
	}
	return b.collect(b.now)
}

// settle does rounds until the grace period has passed for everything.
func (b *box) settle() {
	for range 6 {
		ok(b, b.round())
	}
}

// fetch reads as a consumer does, waiting to be woken while the bucket sends.
func (b *box) fetch(
	id storage.LogID, offset int64, maxBytes int, committed bool,
) (data []byte, aborted []protocol.AbortedTransaction, err error) {
	l, watcher := b.store.Log(id), b.store.NewWatcher()
	read := l.Read
	if committed {
		read = l.ReadCommitted
	}
	for {
		watcher.Reset()
		got, err := read(offset, maxBytes, true)
		if data = make([]byte, got.Records.Len()); len(data) > 0 {
			defer got.Records.Release()
			return data, got.Aborted, got.Records.ReadAt(data, 0)
		}
		if err != nil || offset >= got.End || committed && offset >= got.Stable {
			return nil, nil, err
		}
		if !got.Pending {
			return nil, nil, errors.New("a read that waits for the bucket passes for one that found a gap")
		}
		watcher.Watch(l, got.End)
		select {
		case <-watcher.Woken():
		case <-time.After(time.Hour):
			return nil, nil, errors.New("a read that waited for the bucket was never woken")
		}
	}
}

func split(data []byte) (batches []protocol.Batch) {
	for rest := protocol.Batch(data); len(rest) > 0; rest = rest[rest.Size():] {
		batches = append(batches, rest[:rest.Size()])
	}
	return batches
}

func (b *box) consume(id storage.LogID) (all []byte, err error) {
	for offset := b.store.Log(id).Bounds().Start; ; {
		data, _, err := b.fetch(id, offset, 1<<20, false)
		if len(data) == 0 {
			return all, err
		}
		batches := split(data)
		all, offset = append(all, data...), batches[len(batches)-1].LastOffset()+1
	}
}

func (b *box) wantLog(id storage.LogID, want []byte) {
	b.Helper()
	got, err := b.consume(id)
	ok(b, err)
	if !bytes.Equal(got, want) {
		b.Fatalf("the log has %d bytes that differ from the %d wanted", len(got), len(want))
	}
}

// segmentBytes is what the logs take on the disk, once storage has caught up.
func (b *box) segmentBytes() (total int) {
	time.Sleep(3 * time.Second)
	for _, name := range b.disk.Files() {
		if strings.HasSuffix(name, ".log") {
			total += len(must(b.disk.ReadFile(name)))
		}
	}
	return total
}

func (w *world) head() *manifest.Manifest {
	return must(manifest.Load(w.Context(), w.site, slices.Max(must(manifest.List(w.Context(), w.site, 1))), nil))
}

// contents returns the size of each object by its key.
func (w *world) contents() map[string]int64 {
	sizes := map[string]int64{}
	for _, o := range must(w.site.List(w.Context(), "", "")) {
		sizes[o.Key] = o.Size
	}
	return sizes
}

func (w *world) storedBytes() (total int64) {
	for _, size := range w.contents() {
		total += size
	}
	return total
}

// wantTidyBucket checks that the bucket holds what its newest manifest needs and no more, and that its accounts are
// right.
func (w *world) wantTidyBucket() {
	w.Helper()
	m, needed, live := w.head(), map[string]bool{}, map[extent.Object]int64{}
	for _, number := range m.Needs() {
		needed[manifest.Key(number)] = true
	}
	for _, id := range m.SegmentIDs() {
		for _, list := range m.Segment(id).Streams {
			ok(w, list.Walk(0, w.loadPage, func(e extent.Extent, _ int64) bool {
				if e.Kind != extent.Inline {
					needed[e.Object.Key()] = true
				}
				if e.Kind == extent.Shared || e.Kind == extent.Page {
					live[e.Object] += e.Size
				}
				return true
			}))
		}
	}
	if got, want := slices.Sorted(maps.Keys(w.contents())), slices.Sorted(maps.Keys(needed)); !slices.Equal(got, want) {
		w.Fatalf("the bucket holds %q, but needs %q", got, want)
	}
	for _, o := range m.Shared() {
		if m.Usage(o).Live != live[o] {
			w.Fatalf("%s has %d live bytes, but is said to have %d", o.Key(), live[o], m.Usage(o).Live)
		}
	}
	if unfinished := must(w.site.Unfinished(w.Context(), "")); len(unfinished) > 0 {
		w.Fatalf("uploads were left unfinished: %v", unfinished)
	}
}

func (w *world) loadPage(page extent.Extent) (extent.List, error) {
	return extent.DecodePage(page, must(w.site.Get(w.Context(), page.Object.Key()))[page.Offset:][:page.Size])
}

// flip damages a byte of an object. A second call undoes the damage.
func (w *world) flip(key string, position int64) {
	data := bytes.Clone(must(w.site.Get(w.Context(), key)))
	data[position] ^= 1
	ok(w, w.site.Put(w.Context(), key, data))
}

func (w *world) cutUplink() {
	w.bucket.SetFault(func(bucket.Op, string) (_, _ error) { return errOutage, nil })
}

func (w *world) requests() (total int64) {
	for _, count := range w.bucket.Stats().Requests {
		total += count
	}
	return total
}

func wantMention(t testing.TB, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Fatalf("got %v; want a mention of %q", err, words)
	}
}
