package server

import (
	"errors"
	"time"

	"skerry/internal/catalog"
	"skerry/internal/catalog/retention"
	"skerry/internal/coordinator/group"
	"skerry/internal/coordinator/share"
	"skerry/internal/coordinator/txn"
	"skerry/internal/datadir"
	"skerry/internal/health"
	"skerry/internal/health/loss"
	"skerry/storage"
)

func (b *Broker) openDataDir() (err error) {
	if b.dir, err = datadir.Open(b.cfg, b.log); err != nil {
		return err
	}
	b.closeOnStop(b.dir)
	if !b.options.ReadOnly { // all that a read-only broker holds is in the bucket
		b.dir.NoteVolatile(b.log)
	}
	return nil
}

func (b *Broker) recoverStore() error {
	options := storage.Options{Tuning: storageTuning(b.cfg), OpenFiles: b.descriptors.files, OnDrop: b.logDropped}
	if b.options.ReadOnly {
		options.Origin.Boot = storage.MirrorBoot
	}
	return b.openStore(options)
}

// openStore opens the data directory's logs, over the tier.
func (b *Broker) openStore(options storage.Options) (err error) {
	options.FS, options.Logger, options.TailBytes = b.dir.Disk, b.log, b.plan.Tails
	options.Scale, options.DiskBudget = b.plan.Scale, b.cfg.DiskBudget // a new journal is sized by the budget
	if b.tier != nil {
		options.Remote = b.tier.Remote()
	}
	if b.store, err = storage.Open(options); err != nil {
		return b.dir.Blame(err)
	}
	b.closeOnStop(b.store)
	switch readOnly := options.Origin.Boot == storage.MirrorBoot; {
	case readOnly && !b.store.IsMirror():
		err = errors.New("it is an ordinary broker's, and a read-only one needs a directory of its own: choose one with --data-dir")
	case !readOnly && b.store.IsMirror():
		err = errors.New("it is a read-only broker's: add --read-only, or choose another directory")
	case b.tier != nil:
		b.onStop(b.tier.Close) // before the store closes
	case b.store.HasRemote():
		b.log.Error("some records are only in a bucket, and cannot be read until the configuration has its [tiering] section again")
	}
	return b.dir.Blame(err)
}

// logDropped is called only once retention runs, and so after openLosses.
func (b *Broker) logDropped(d storage.Dropped) {
	places := map[storage.LogID]catalog.Place{d.Log: {}}
	b.catalog.Locate(places)
	if place := places[d.Log]; place.Topic != "" {
		b.log.Warn("dropped the oldest records to make room on the disk",
			"topic", place.Topic, "partition", place.Partition, "first_offset", d.From, "last_offset", d.To-1, "bytes", d.Bytes)
		b.losses.Add(health.LossKey{Kind: health.DroppedForRoom, Topic: place.Topic}, d.To-d.From)
	}
}

func (b *Broker) openCatalog() (err error) {
	if b.catalog, err = catalog.Open(b.store, b.cfg.Kafka, b.log); err == nil && b.store.Ledger().CatalogInDoubt {
		b.log.Error("changes to topics, settings, users and ACLs may have been lost to damage, so retention and compaction are paused: see `skerry doctor`")
	}
	return err
}

func (b *Broker) guardRetention() (err error) {
	if b.retention, err = retention.Open(b.catalog, b.log); err == nil {
		b.onStop(b.retention.Close)
	}
	return err
}

func (b *Broker) openLosses() (err error) {
	if b.losses, err = loss.Open(b.catalog, b.store.Clock(), b.log); err == nil {
		b.onStop(b.losses.Close)
	}
	return err
}

func (b *Broker) openCoordinators() (err error) {
	h := &b.handlers
	h.Store, h.Catalog, h.DataDir, h.Log = b.store, b.catalog, b.cfg.DataDir, b.log
	if h.Groups, err = group.Open(b.store, b.catalog, b.cfg.Kafka, b.log); err != nil {
		return err
	}
	b.onStop(h.Groups.Close)
	h.Groups.OnLost(func(group, topic string, records int64) { b.losses.Add(health.GroupLoss(group, topic), records) })
	if h.Transactions, err = txn.Open(b.store, b.catalog, h.Groups, b.cfg.Kafka, b.log); err != nil {
		return err
	}
	b.onStop(h.Transactions.Close)
	h.Shares, err = share.Open(share.Options{
		Store: b.store, Topics: b.catalog, Names: h.Groups, Log: b.log, Now: time.Now,
		Deadlines: b.store.Clock().ForDeadlines,
		OnLost:    func(group string, records int64) { b.losses.Add(health.QueueLoss(group), records) },
	})
	if err != nil {
		return err
	}
	b.onStop(h.Shares.Close)
	return nil
}
