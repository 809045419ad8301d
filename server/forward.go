package server

import (
	"reflect"

	"skerry/internal/catalog"
	"skerry/internal/config"
	"skerry/internal/forward"
	"skerry/internal/health"
)

// startForwarding must come before retention starts, so that unsent records are held.
func (b *Broker) startForwarding(cfg *config.Config, topics *catalog.Catalog) (err error) {
	b.forwarder, err = forward.Open(forward.Options{
		Site: b.site(cfg), Store: b.store, Catalog: topics, Uplink: b.uplink, Log: b.log,
		Report: func() *health.Report {
			if m := b.monitor.Load(); m != nil {
				return &m.Read().Report
			}
			return nil
		},
	})
	if err != nil {
		return err
	}
	sections := cfg.Forwards
	b.forwarder.Configure(sections)
	b.onStop(func() error { b.forwarder.Close(); return nil })
	b.onReport(func(r *health.Report) { r.Forwarding = b.forwarder.Status() })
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
