package server

import (
	"context"
	"io"
)

// start is the order of start-up. Each step registers how it is undone, so shutdown is this list from the bottom up.
func (b *Broker) start() error {
	return inOrder(
		b.limitHeap,
		b.attachProbes, // and drops their privileges, before the disk's ring is made
		b.openUplink,
		b.openTier, // without using the network
		b.openDataDir,
		b.listen, // before recovery, so that clients wait in the backlog instead of backing off
		b.recoverStore,
		b.governMemory,
		b.openState,
		b.openUsers,
		b.watchSecrets,
		b.followSiteACLs,
		b.serveKafka,
		b.followSettings,
		b.watchSizes,
		b.openMonitor,
		b.serveAdmin,
		b.startTier, // last, so that at shutdown no connection is left waiting for the bucket
	)
}

// openState reads the broker's own state from its logs. A restore shares this part of the start.
func (b *Broker) openState() error {
	resume := b.store.PauseRetention() // until forwarding and the share groups hold their records again
	err := inOrder(
		b.openCatalog,
		b.guardRetention,
		b.openLosses,
		b.attachTier,
		b.startForwarding,
		func() error { return b.store.FinishConfiguring(context.Background()) },
		b.declareTopics,
		b.openCoordinators,
		b.openQuotas,
		b.openACLs,
	)
	if err == nil { // after a failure, those holds may be missing until the store closes
		resume()
	}
	return b.dir.Blame(err)
}

func inOrder(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// onStop and closeOnStop have Close undo a step, before any earlier one.
func (b *Broker) onStop(stop func()) { b.stops = append(b.stops, func() error { stop(); return nil }) }

func (b *Broker) closeOnStop(part io.Closer) { b.stops = append(b.stops, part.Close) }
