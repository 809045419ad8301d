package simulation

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"skerry/internal/base/bucket"
	"skerry/internal/base/clock"
	"skerry/internal/catalog"
	"skerry/internal/catalog/settings"
	"skerry/internal/config"
	"skerry/internal/coordinator/group"
	"skerry/internal/coordinator/txn"
	"skerry/internal/testkit/memdisk"
	"skerry/storage"
	"skerry/tiering"
)

const (
	site           = "north-7"
	uploadInterval = 10 * tick
)

// A boxConfig is the sizes and periods that a box runs with.
type boxConfig struct {
	uploadInterval time.Duration
	store          storage.Options
	broker         map[string]string
}

// smallLimits makes every limit small enough for a short simulation to reach it.
var smallLimits = boxConfig{
	uploadInterval: uploadInterval,
	store: storage.Options{
		JournalBytes: 512 << 10, TailBytes: 256 << 10, OpenFiles: 8,
		Tuning: storage.Tuning{RetentionInterval: 3 * tick, CleanerInterval: 4 * tick},
	},
	broker: map[string]string{
		"transaction.abort.timed.out.transaction.cleanup.interval.ms": "1000",
		"transaction.remove.expired.transaction.cleanup.interval.ms":  "5000",
		"offsets.retention.check.interval.ms":                         "5000",
	},
}

// A box is a broker without its sockets, started in the server's order.
type box struct {
	boxConfig    *boxConfig
	disk         *memdisk.Disk
	clock        *clock.Clock
	log          *slog.Logger
	client       *tiering.Client
	tier         *tiering.Tier
	store        *storage.Store
	topics       *catalog.Catalog
	groups       *group.Coordinator
	transactions *txn.Coordinator
	stops        []func()
}

func (w *world) newBox(disk *memdisk.Disk) *box {
	disk.Intercept(w.faults.diskFault)
	return &box{
		boxConfig: &smallLimits, disk: disk, clock: clock.Skewed(toPresent + w.faults.clockError),
		log: slog.New(w.trace),
	}
}

func (b *box) start(ctx context.Context, objects bucket.Bucket) error {
	err := b.openClient(objects)
	if err == nil {
		err = b.openStore(storage.Origin{})
	}
	if err == nil {
		err = b.openState(ctx)
	}
	if err == nil {
		b.tier.Start()
		err = b.store.Err()
	}
	return err
}

func (b *box) openClient(objects bucket.Bucket) (err error) {
	b.client, err = tiering.Open(tiering.Options{
		Settings: &config.Tiering{Bucket: "edge", Prefix: "{site}", UploadInterval: b.boxConfig.uploadInterval},
		Bucket:   objects, CacheBytes: 4 << 20, Logger: b.log,
	})
	if err == nil {
		b.stops = append(b.stops, b.client.Close)
	}
	return err
}

func (b *box) openStore(origin storage.Origin) (err error) {
	options := b.boxConfig.store
	options.FS, options.Logger, options.Clock = b.disk, b.log, b.clock
	options.Remote, options.Origin = b.client.Remote(), origin
	b.store, err = storage.Open(options)
	if err == nil {
		// The next start finds out how the close went.
		b.stops = append(b.stops, func() { _ = b.store.Close() }, b.client.Close)
	}
	return err
}

func (b *box) openState(ctx context.Context) error {
	defer b.store.PauseRetention()()
	broker, err := settings.ParseBroker(b.boxConfig.broker)
	if err != nil {
		return err
	}
	broker.Tiered = true
	if b.topics, err = catalog.Open(b.store, broker, b.log); err != nil {
		return err
	}
	b.tier, err = b.client.OpenTier(tiering.TierOptions{Store: b.store, Site: site, Partitions: b.partitionsByLog})
	if err != nil {
		return err
	}
	if err = b.store.FinishConfiguring(ctx); err != nil {
		return err
	}
	if b.groups, err = group.Open(b.store, b.topics, broker, b.log); err != nil {
		return err
	}
	b.stops = append(b.stops, b.groups.Close)
	if b.transactions, err = txn.Open(b.store, b.topics, b.groups, broker, b.log); err != nil {
		return err
	}
	b.stops = append(b.stops, b.transactions.Close)
	return nil
}

func (b *box) partitionsByLog() map[storage.LogID]tiering.Partition {
	partitions := map[storage.LogID]tiering.Partition{}
	for _, topic := range b.topics.Topics() {
		for i, l := range topic.Partitions {
			partitions[l.ID()] = tiering.Partition{Topic: topic.Name, Index: int32(i)}
		}
	}
	return partitions
}

func (w *world) stop(b *box) {
	if b == nil {
		return
	}
	w.unlocked(b.stop)
}

func (b *box) stop() {
	for _, stop := range slices.Backward(b.stops) {
		stop()
	}
	b.stops = nil
	// What is still in flight would otherwise run at the same instant as the next boot.
	time.Sleep(tick)
}

func (b *box) hasPower() bool {
	_, _, err := b.disk.Space()
	return err == nil
}

func (b *box) isUp() bool { return b.hasPower() && b.store.Err() == nil }

func (b *box) logOf(p *partition) *storage.Log { return b.topics.Topic(p.Topic).Partition(p.Index) }

func (w *world) boot(disk *memdisk.Disk) {
	w.box = w.newBox(disk)
	w.must("start", func() error { return w.box.start(w.ctx, w.faults.bucket) })
}

// restart ends the box by a power cut or a kill, and may do so again while it recovers.
func (w *world) restart(how event) {
	for {
		w.trace.note("%s: after %d calls", how, w.box.disk.Steps())
		w.counts[how]++
		survivor := w.box.disk.Reboot
		if how == kill {
			survivor = w.box.disk.Restart
		}
		disk := survivor()
		w.stop(w.box)
		w.faults.driftClock()
		if !oneIn(w.random, 3) {
			w.boot(disk)
			return
		}
		w.box, how = w.newBox(disk), pick(w.random, kill, powerCut, powerCut, powerCut)
		w.armCut(25)
		var err error
		w.wait(func() { err = w.box.start(w.ctx, w.faults.bucket) })
		w.promise(16, err == nil || !w.box.hasPower(), "cannot start: %v", err)
		if err != nil {
			w.counts[cutInRecovery]++
		}
	}
}

// armCut has power fail during one of the next calls to the disk.
func (w *world) armCut(within int) { w.box.disk.CutPowerAt(1 + w.random.IntN(within)) }

// awaitUpload returns once the bucket holds all that has been done so far.
func (w *world) awaitUpload() {
	asked := time.Now()
	w.eventually("an upload", func() bool {
		// Until the first upload since the box started, this time is by a clock that may have been wrong.
		reaches := w.box.tier.Status().Reaches
		return reaches.After(asked) && !reaches.After(time.Now())
	})
}

// reaches is the time up to which the box tells its operator that the bucket holds everything.
func (b *box) reaches() time.Time {
	reaches := b.tier.Status().Reaches
	if reaches.After(time.Now()) { // The time has been stored, and so is by the box's clock.
		return reaches.Add(-toPresent)
	}
	return reaches
}
