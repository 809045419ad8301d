package kafka

import (
	"slices"

	"skerry/internal/base/memory"
	"skerry/internal/health"
)

// NearLimits returns the kinds of state that have used up most of their limits. It does not wait for the disk.
func (b *Broker) NearLimits() (near []health.NearLimit) {
	all := slices.Concat(b.Store.Usage(), b.Catalog.Usage(), b.Groups.Usage(), b.Transactions.Usage(), b.Shares.Usage())
	for _, u := range all {
		if u.Limit > 0 && float64(u.Held) >= health.NearShare*float64(u.Limit) {
			near = append(near, health.NearLimit{Kind: u.Kind, Held: u.Held, Limit: u.Limit, Maker: b.makers.Chief(u.Kind)})
		}
	}
	return near
}

func (b *Broker) noteMade(c *Client, kind memory.Kind, name string) {
	b.makers.Made(kind, name, c.ID, c.Host)
}

// watchGroup returns a function that credits the client with a group, if that has come to be meanwhile.
func (b *Broker) watchGroup(c *Client, kind memory.Kind, exists func(id string) bool, id string) (done func()) {
	if exists(id) {
		return func() {}
	}
	return func() {
		if exists(id) {
			b.noteMade(c, kind, id)
		}
	}
}
