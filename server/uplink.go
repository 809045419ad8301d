package server

import (
	"skerry/internal/config"
	"skerry/internal/uplink"
)

// openUplink makes the one limiter for all that leaves the box.
func (b *Broker) openUplink(cfg *config.Config) {
	b.uplink = uplink.New(cfg.UplinkBandwidth)
	b.onReload(func(next *config.Config) (func(), error) {
		return func() { b.uplink.SetBandwidth(next.UplinkBandwidth) }, nil
	}, "uplink")
}
