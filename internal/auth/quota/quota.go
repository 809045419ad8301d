// Package quota keeps the byte rates at which users and client ids may produce and fetch, and says for how long to
// throttle a client that exceeds its rate.
//
// [Quotas] stores the rates in the catalog, and has a [Throttle] for each direction. A request asks the Throttle for
// its client's [Allowance], which takes no lock, and then counts its bytes with Spend or Offer. Rates are measured as
// Kafka measures them, over a window of samples. The caller does the waiting.
package quota

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync/atomic"

	"skerry/internal/catalog"
)

// maxQuotas limits the entities that have a quota.
const maxQuotas = 10_000

// Quotas is safe for concurrent use.
type Quotas struct {
	catalog  *catalog.Catalog
	table    *catalog.Table[Quota]
	log      *slog.Logger
	throttle [directions]Throttle
}

// Open reads the stored quotas.
func Open(c *catalog.Catalog, log *slog.Logger) (q *Quotas, err error) {
	q = &Quotas{catalog: c, log: log}
	for d := range directions {
		q.throttle[d].init(func() Window {
			broker := c.Layers().Broker
			return Window{broker.Access.QuotaSamples, broker.Access.QuotaSample}
		})
	}
	q.table, err = catalog.OpenTable(c, catalog.Schema[Quota]{
		Kind: catalog.Quotas, Plural: "quotas", Limit: maxQuotas,
		Check:     func(_ string, quota Quota) error { return quota.check() },
		Published: q.publish,
	})
	return q, err
}

func (q *Quotas) publish(all map[string]Quota) {
	for d := range directions {
		rates := map[Entity]float64{}
		for _, quota := range all {
			if quota.Rates[d] > 0 {
				rates[quota.Entity] = quota.Rates[d]
			}
		}
		q.throttle[d].rates.Store(&rates)
	}
}

// Throttle returns the Throttle of one direction.
func (q *Quotas) Throttle(d Direction) *Throttle { return &q.throttle[d] }

// All returns the quotas in a fixed order.
func (q *Quotas) All() (quotas []Quota) {
	all := q.table.All()
	for _, name := range slices.Sorted(maps.Keys(all)) {
		quotas = append(quotas, all[name])
	}
	return quotas
}

// A Change sets some of an entity's rates, or removes them with 0.
type Change struct {
	Entity
	Rates map[Direction]float64
}

// Alter makes changes, each to a different entity, and returns an error for each.
func (q *Quotas) Alter(ctx context.Context, mode catalog.Mode, by string, changes []Change) []error {
	altered := make([]*Quota, len(changes))
	errs := q.catalog.Edit(ctx, mode, len(changes), func(d *catalog.Draft, i int) error {
		name := changes[i].String()
		before, _ := q.table.Get(name)
		after := Quota{changes[i].Entity, before.Rates}
		for direction, rate := range changes[i].Rates {
			after.Rates[direction] = rate
		}
		if after.Rates != before.Rates {
			altered[i] = &after
		}
		if after.Rates == [directions]float64{} {
			q.table.Delete(d, name)
			return nil
		}
		return q.table.Put(d, name, after)
	})
	for i, quota := range altered {
		if quota != nil && errs[i] == nil && mode == catalog.Commit {
			q.log.Info("quota changed", "entity", quota.String(), Keys[Produce], int64(quota.Rates[Produce]),
				Keys[Fetch], int64(quota.Rates[Fetch]), "by", by)
		}
	}
	return errs
}

// Status is what an operator is shown.
type Status struct {
	Quotas  int
	Produce Throttled
	Fetch   Throttled
}

// Throttled counts the throttled requests and their delays since the start.
type Throttled struct {
	Requests int64
	Seconds  float64
}

type throttledCounts struct{ requests, millis atomic.Int64 }

func (c *throttledCounts) load() Throttled {
	return Throttled{c.requests.Load(), float64(c.millis.Load()) / 1000}
}

// Status returns the counts. It is cheap enough for every scrape.
func (q *Quotas) Status() Status {
	return Status{len(q.table.All()), q.throttle[Produce].counts.load(), q.throttle[Fetch].counts.load()}
}
