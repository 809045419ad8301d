package forward

import (
	"context"
	"encoding/base64"
	"log/slog"
	"maps"
	"slices"
	"time"

	"skerry/internal/catalog"
)

const (
	hintInterval = time.Minute
	maxHints     = 100_000
)

// hints are a local copy of the positions, which may lag. Nothing is sent on
// their word. They let a box that boots without its uplink tell its backlog, and expire what it has sent.
type hints struct {
	catalog *catalog.Catalog
	table   *catalog.Table[[]int64] // an offset for each partition
}

func openHints(c *catalog.Catalog) (*hints, error) {
	table, err := catalog.OpenTable(c, catalog.Schema[[]int64]{Kind: catalog.Forwarded, Plural: "forwarding positions", Limit: maxHints})
	return &hints{c, table}, err
}

func hintName(r *route, t *topic) string {
	return base64.RawURLEncoding.EncodeToString(t.id[:]) + "/" + t.upstream + "/" + slices.Min(r.Brokers)
}

func (h *hints) offset(r *route, t *topic, partition int) int64 {
	if offsets, _ := h.table.Get(hintName(r, t)); partition < len(offsets) {
		return offsets[partition]
	}
	return 0
}

// keep saves the hints now and then, until ctx ends.
func (h *hints) keep(ctx context.Context, routes []*route, log *slog.Logger) {
	for len(routes) > 0 && sleep(ctx, hintInterval) == nil {
		h.save(routes, log)
	}
}

// save writes those that have changed, and removes those that no route has.
func (h *hints) save(routes []*route, log *slog.Logger) {
	current := map[string][]int64{}
	for _, r := range routes {
		r.mu.Lock()
		for _, t := range r.topics {
			offsets := make([]int64, len(t.sources))
			for p, src := range t.sources {
				offsets[p] = src.stored
			}
			current[hintName(r, t)] = offsets
		}
		r.mu.Unlock()
	}
	if maps.EqualFunc(current, h.table.All(), slices.Equal) {
		return
	}
	errs := h.catalog.Edit(context.Background(), catalog.Commit, 1, func(d *catalog.Draft, _ int) error {
		for name := range h.table.All() {
			if current[name] == nil {
				h.table.Delete(d, name)
			}
		}
		for name, offsets := range current {
			if err := h.table.Put(d, name, offsets); err != nil {
				return err
			}
		}
		return nil
	})
	if errs[0] != nil {
		log.Warn("cannot note how far forwarding has got", "error", errs[0])
	}
}
