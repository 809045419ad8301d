package server

import (
	"cmp"
	"fmt"
	"reflect"

	"skerry/internal/base/uplink"
	"skerry/internal/config"
	"skerry/internal/forward"
	"skerry/tiering"
)

// openUplink makes the one limiter for all that leaves the box, by tiering or by forwarding.
func (b *Broker) openUplink() error {
	b.uplink = uplink.New(b.cfg.UplinkBandwidth)
	b.onReload(func(next *config.Config) (func(), error) {
		return func() { b.uplink.SetBandwidth(next.UplinkBandwidth) }, nil
	}, "uplink")
	return nil
}

// openTier sets up the bucket, if there is one.
func (b *Broker) openTier() (err error) {
	if b.cfg.Tiering == nil {
		return nil
	}
	b.tier, err = tiering.Open(tiering.Options{
		Settings: b.cfg.Tiering, Uplink: b.uplink, CacheBytes: b.plan.Cache, Logger: b.log, Partitions: b.partitionsByLog,
	})
	if err != nil {
		return fmt.Errorf("[tiering]: %w", err)
	}
	b.onStop(b.tier.Close)
	b.onReload(func(next *config.Config) (func(), error) {
		if next.Tiering == nil {
			return nil, nil // which takes a restart
		}
		return b.tier.PrepareReload(next.Tiering)
	}, "tiering.upload_interval", "tiering.stall_timeout", "tiering.credentials_file", "tiering.instance_credentials", "tiering.tls_ca")
	return nil
}

// attachTier gives the tier its store.
func (b *Broker) attachTier() error {
	switch {
	case b.tier == nil:
		if stamp, uploaded := tiering.LastUpload(b.store); uploaded {
			b.lastUpload = &stamp
			b.log.Warn("this box has had a bucket, but the configuration has no [tiering] section, so nothing is backed up")
		}
		return nil
	case b.store.IsMirror():
		return b.tier.MirrorInto(b.store, b.cfg.Site, b.catalog.Mirror)
	}
	return b.tier.UploadFrom(b.store, b.cfg.Site)
}

func (b *Broker) startTier() error {
	if b.tier != nil {
		b.tier.KeepProfile(b.cfg.Access.On)
		b.tier.Start()
		b.onStop(b.tier.StopReads)
	}
	return nil
}

func (b *Broker) startForwarding() (err error) {
	if b.restoring {
		return nil
	}
	b.forwarder, err = forward.Open(forward.Options{
		Site: b.site(), Store: b.store, Catalog: b.catalog, Uplink: b.uplink, Log: b.log, Report: b.reportForFleet,
		Losses: b.losses,
	})
	if err != nil {
		return err
	}
	sections := b.cfg.Forwards
	b.forwarder.Configure(sections)
	b.onStop(b.forwarder.Close)
	b.onReload(func(next *config.Config) (func(), error) {
		if reflect.DeepEqual(sections, next.Forwards) {
			return nil, nil
		}
		return func() {
			sections = next.Forwards
			b.forwarder.Configure(sections)
		}, next.CheckForwards()
	}, "forward")
	return nil
}

// site is this box's name in a fleet.
func (b *Broker) site() string {
	if b.tier != nil {
		return cmp.Or(b.tier.Site(), b.store.ClusterID())
	}
	return cmp.Or(b.cfg.Site, b.store.ClusterID())
}
