package server

import (
	"time"

	"skerry/internal/catalog"
	"skerry/internal/group"
	"skerry/internal/share"
)

// openShares recovers the share groups, which hold records against retention from then on.
func (b *Broker) openShares(topics *catalog.Catalog, groups *group.Coordinator) (*share.Coordinator, error) {
	shares, err := share.Open(share.Options{Store: b.store, Topics: topics, Names: groups, Log: b.log, Now: time.Now, Deadlines: b.store.Clock().ForDeadlines})
	if err == nil {
		b.onStop(func() error { shares.Close(); return nil })
	}
	return shares, err
}
