// Package loss remembers that records were lost, so that doctor still reports the loss after a restart.
//
// A [Ledger] adds up losses in memory, so Add never waits for the disk. One goroutine saves the entries to a table in
// the catalog: within about a second for a new loss, and once a minute if only a count has grown. The mutex named
// saving is held for a whole write, and is taken before mu, which guards the entries.
//
// Damage to the disk and gaps in the bucket are not here: storage and tiering keep those until they are accepted.
package loss

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"skerry/internal/base/clock"
	"skerry/internal/base/retry"
	"skerry/internal/catalog"
	"skerry/internal/health"
)

const (
	// maxEntries bounds the ledger. A new entry beyond it replaces the oldest.
	maxEntries = 1000
	// countInterval spaces the writes that only raise a count, since a full disk may drop records all day.
	countInterval = time.Minute
	// writePause lets a burst of new losses share a write.
	writePause = time.Second
)

// An entry is the total of the losses that have one key.
type entry struct {
	health.LossKey
	Records int64 `json:"records,omitempty"`
	At      int64 `json:"at"` // the clock's stamp at the latest loss
}

// A Ledger keeps losses in the catalog for health.LossMemory. It is safe for concurrent use.
type Ledger struct {
	catalog *catalog.Catalog
	table   *catalog.Table[entry]
	clock   *clock.Clock
	log     *slog.Logger
	changed chan struct{}
	stop    func()
	saving  sync.Mutex

	mu      sync.Mutex
	entries map[string]entry
	urgent  bool // an entry was added or retracted since the last save
}

// Open reads the ledger, and saves its changes until Close.
func Open(c *catalog.Catalog, clock *clock.Clock, log *slog.Logger) (*Ledger, error) {
	schema := catalog.Schema[entry]{Kind: catalog.Losses, Plural: "losses", Limit: 2 * maxEntries}
	table, err := catalog.OpenTable(c, schema)
	if err != nil {
		return nil, err
	}
	l := &Ledger{catalog: c, table: table, clock: clock, log: log, changed: make(chan struct{}, 1)}
	l.entries = maps.Clone(table.All())
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { l.saveLoop(ctx) })
	l.stop = func() { cancel(); running.Wait() }
	return l, nil
}

// Close saves any unsaved changes, and stops the goroutine.
func (l *Ledger) Close() { l.stop() }

func nameOf(key health.LossKey) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", key))
	return fmt.Sprintf("%x", sum[:12])
}

func (l *Ledger) age(e entry) time.Duration {
	return time.Duration(l.clock.Read().Age(e.At)) * time.Millisecond
}

// Add records a loss. The count is 0 if it is not known. Add does not wait for the disk.
func (l *Ledger) Add(key health.LossKey, records int64) {
	name := nameOf(key)
	l.mu.Lock()
	defer l.mu.Unlock()
	e, known := l.entries[name]
	if !known && len(l.entries) >= maxEntries {
		older := func(a, b string) int { return cmp.Compare(l.entries[a].At, l.entries[b].At) }
		delete(l.entries, slices.MinFunc(slices.Collect(maps.Keys(l.entries)), older))
	}
	if !known || l.age(e) >= health.LossWarning { // an old count would make the new loss look larger
		e, l.urgent = entry{LossKey: key}, true
	}
	e.Records, e.At = e.Records+records, l.clock.Now()
	l.entries[name] = e
	l.wake()
}

// Retract subtracts records that turned out not to be lost. It removes the entry when none are left.
func (l *Ledger) Retract(key health.LossKey, records int64) {
	name := nameOf(key)
	l.mu.Lock()
	defer l.mu.Unlock()
	e, known := l.entries[name]
	if !known || records == 0 {
		return
	}
	if e.Records -= records; e.Records > 0 {
		l.entries[name] = e
	} else {
		delete(l.entries, name)
	}
	l.urgent = true
	l.wake()
}

func (l *Ledger) wake() {
	select {
	case l.changed <- struct{}{}:
	default:
	}
}

// Recent returns the losses that are still remembered, the latest first.
func (l *Ledger) Recent() (losses []health.Loss) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(l.entries)) {
		e := l.entries[name]
		if age := l.age(e); age < health.LossMemory {
			losses = append(losses,
				health.Loss{LossKey: e.LossKey, Records: e.Records, AgeSeconds: max(age, 0).Seconds()})
		}
	}
	slices.SortStableFunc(losses, func(a, b health.Loss) int { return cmp.Compare(a.AgeSeconds, b.AgeSeconds) })
	return losses
}

// saveLoop has no timer while nothing is unsaved, so that an idle broker stays idle.
func (l *Ledger) saveLoop(ctx context.Context) {
	var due <-chan time.Time
	for {
		select {
		case <-l.changed:
			l.SaveNew()
			if due == nil {
				due = time.After(countInterval)
			}
		case <-due:
			due = nil
			if !l.save() {
				due = time.After(countInterval)
			}
		case <-ctx.Done():
			if due != nil || len(l.changed) > 0 {
				l.save()
			}
			return
		}
		_ = retry.Sleep(ctx, writePause)
	}
}

// SaveNew returns once every new loss is on the disk, or the write has failed. A count that has only grown may still be
// unsaved.
func (l *Ledger) SaveNew() {
	l.saving.Lock() // a write may be under way
	l.mu.Lock()
	urgent := l.urgent
	l.mu.Unlock()
	l.saving.Unlock()
	if urgent {
		l.save()
	}
}

func (l *Ledger) save() (saved bool) {
	l.saving.Lock()
	defer l.saving.Unlock()
	l.mu.Lock()
	maps.DeleteFunc(l.entries, func(_ string, e entry) bool { return l.age(e) >= health.LossMemory })
	entries := maps.Clone(l.entries)
	l.urgent = false
	l.mu.Unlock()
	err := l.catalog.Edit(context.Background(), catalog.Commit, 1, func(d *catalog.Draft, _ int) error {
		for name := range l.table.All() {
			if _, kept := entries[name]; !kept {
				l.table.Delete(d, name)
			}
		}
		for name, e := range entries {
			if err := l.table.Put(d, name, e); err != nil {
				return err
			}
		}
		return nil
	})[0]
	if err != nil {
		l.log.Warn("cannot note that records were lost, so a restart may hide that", "error", err)
	}
	return err == nil
}
