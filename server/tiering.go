package server

import (
	"cmp"
	"errors"
	"fmt"

	"skerry/internal/catalog"
	"skerry/internal/config"
	"skerry/internal/health"
	"skerry/internal/memory"
	"skerry/storage"
	"skerry/tiering"
)

func planMemory(cfg *config.Config) memory.Plan {
	plan := memory.Divide(cfg.MemoryLimit)
	if cfg.Tiering != nil {
		return plan.WithCache()
	}
	return plan
}

// nameSite refuses to override the file, since the next start would then use another prefix.
func nameSite(cfg *config.Config, site string) error {
	if err := config.CheckSite(site); err != nil {
		return fmt.Errorf("--site: %w", err)
	}
	if cfg.Site != "" && cfg.Site != site {
		return fmt.Errorf("--site is %s, but the configuration says site = %q: change or remove that line", site, cfg.Site)
	}
	cfg.Site = site
	return nil
}

// makeReadOnly takes out of a site's configuration what would add topics, or send their records on a second time.
func makeReadOnly(cfg *config.Config) error {
	if cfg.Tiering == nil {
		return errors.New("a read-only broker serves a bucket, but the configuration has no [tiering] section")
	}
	cfg.Topics, cfg.Forwards, cfg.Kafka.AutoCreateTopics = nil, nil, false
	return nil
}

// openTier sets up the bucket, if there is one. It does not use the network.
func (b *Broker) openTier(cfg *config.Config, plan memory.Plan) (err error) {
	if cfg.Tiering == nil {
		return nil
	}
	if b.tier, err = tiering.Open(tiering.Options{Settings: cfg.Tiering, Uplink: b.uplink, CacheBytes: plan.Cache, Logger: b.log}); err != nil {
		return fmt.Errorf("[tiering]: %w", err)
	}
	b.onStop(func() error { b.tier.Close(); return nil })
	section := b.tier.Reporter()
	b.onReport(func(r *health.Report) {
		r.Tiering = section()
		r.Tiering.BandwidthCap = b.uplink.Bandwidth()
	})
	b.onReload(func(next *config.Config) (func(), error) {
		if next.Tiering == nil {
			return nil, nil // which takes a restart
		}
		return b.tier.PrepareReload(next.Tiering)
	}, "tiering.upload_interval", "tiering.stall_timeout", "tiering.credentials_file", "tiering.instance_credentials", "tiering.ca_file")
	return nil
}

// openStore opens the data directory over the tier.
func (b *Broker) openStore(options storage.Options) (err error) {
	if b.tier != nil {
		options.Remote = b.tier.Remote()
	}
	if b.store, err = storage.Open(options); err != nil {
		return err
	}
	b.onStop(b.store.Close)
	switch readOnly := options.Origin.Boot == storage.MirrorBoot; {
	case readOnly && !b.store.IsMirror():
		return errors.New("it is an ordinary broker's, and a read-only one needs a directory of its own: choose one with --data-dir")
	case !readOnly && b.store.IsMirror():
		return errors.New("it is a read-only broker's: add --read-only, or choose another directory")
	case b.tier != nil:
		b.onStop(func() error { b.tier.Close(); return nil }) // before the store's
	case b.store.HasRemote():
		b.log.Error("some records are only in a bucket, and cannot be read until the configuration has its [tiering] section again")
	}
	return nil
}

// attachTier gives the tier its store.
func (b *Broker) attachTier(cfg *config.Config, topics *catalog.Catalog) error {
	switch {
	case b.tier == nil:
		return nil
	case b.store.IsMirror():
		return b.tier.MirrorInto(b.store, cfg.Site, topics.Mirror)
	}
	return b.tier.UploadFrom(b.store, cfg.Site)
}

// startTier comes last, so that at the end no connection is left waiting for the bucket.
func (b *Broker) startTier() {
	if b.tier != nil {
		b.tier.Start()
		b.onStop(func() error { b.tier.StopReads(); return nil })
	}
}

// site is this box's name in a fleet.
func (b *Broker) site(cfg *config.Config) string {
	if b.tier != nil {
		return cmp.Or(b.tier.Site(), b.store.ClusterID())
	}
	return cmp.Or(cfg.Site, b.store.ClusterID())
}
