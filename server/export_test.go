package server

import (
	"context"
	"time"
	"weak"

	"skerry/internal/broker/preflight"
	"skerry/internal/broker/restore"
	"skerry/storage"
	"skerry/tiering"
)

// StepClock sets the broker's clock forward or back.
func (b *Broker) StepClock(by time.Duration) { b.node.Store.Clock().Step(by) }

// Reopen closes the broker's term, calls between, and opens another term on the same store and ports.
func (b *Broker) Reopen(between func(*storage.Store)) error {
	if err := b.closeTerm(); err != nil {
		return err
	}
	between(b.node.Store)
	return b.openTerm()
}

// WatchTerm returns a function that reports whether any large part of the current term is still on the heap.
func (b *Broker) WatchTerm() (reachable func() bool) {
	s := b.term.state
	state, topics, tier, forwarder := weak.Make(s), weak.Make(s.Catalog), weak.Make(s.Tier), weak.Make(s.Forwarder)
	groups, transactions, shares := weak.Make(s.Groups), weak.Make(s.Transactions), weak.Make(s.Shares)
	return func() bool {
		return state.Value() != nil || topics.Value() != nil || tier.Value() != nil || forwarder.Value() != nil ||
			groups.Value() != nil || transactions.Value() != nil || shares.Value() != nil
	}
}

// These run the commands that work on a stopped broker, with the configuration that a test starts its broker with.

func Restore(ctx context.Context, o Options, progress func(string)) (*restore.Result, error) {
	return RestoreWith(ctx, o, restore.Options{Force: true, Progress: progress})
}

func RestoreWith(ctx context.Context, o Options, how restore.Options) (*restore.Result, error) {
	return restore.Run(ctx, o.origin(), how)
}

func Sites(ctx context.Context, o Options) ([]tiering.Site, error) {
	return restore.Sites(ctx, o.origin())
}

func Try(ctx context.Context, o Options) ([]preflight.Trial, error) {
	return preflight.Try(ctx, o.origin(), !o.IgnoreSiteACLs)
}

func CheckExposure(o Options) error { return preflight.CheckExposure(o.origin(), !o.IgnoreSiteACLs) }
