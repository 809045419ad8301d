// Package retention keeps a long broker-wide retention in force for a while after the configuration has lost it.
//
// Without that, one start with the wrong file would delete all that is older than Kafka's default.
package retention

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/catalog"
	"skerry/internal/catalog/settings"
	"skerry/internal/health"
)

// graceHours is how long a lost setting stays in force. It counts the broker's uptime, so that neither a box that is
// switched off nor a wrong clock uses it up.
const graceHours = 7 * 24

// An entry is a setting that keeps more than its default does.
type entry struct {
	Value string `json:"value"`
	Hours int    `json:"hours,omitempty"` // that the broker has run since the file lost it
}

func check(name string, e entry) error {
	if name != "log.retention.ms" && name != "log.cleanup.policy" {
		return errors.New("it is not a setting of retention")
	}
	return settings.CheckDynamic(settings.Values{name: e.Value})
}

// A Guard passes the configuration file's settings to the catalog, and adds the long retentions that the file has
// lost. It is safe for concurrent use.
type Guard struct {
	catalog *catalog.Catalog
	table   *catalog.Table[entry]
	log     *slog.Logger
	lost    atomic.Pointer[map[string]entry] // the entries that the file lacks

	mu      sync.Mutex
	file    *settings.Broker
	entries map[string]entry
	timer   *time.Timer // nil unless a setting is lost or unsaved, so that an idle broker stays idle
	closed  bool
}

// Open puts back what the catalog's present settings have lost. Retention must be paused until it returns.
func Open(c *catalog.Catalog, log *slog.Logger) (*Guard, error) {
	schema := catalog.Schema[entry]{Kind: catalog.Retention, Plural: "retention settings", Limit: 2, Check: check}
	table, err := catalog.OpenTable(c, schema)
	if err != nil {
		return nil, err
	}
	g := &Guard{catalog: c, table: table, log: log, entries: maps.Clone(table.All())}
	g.Configure(c.Layers().Broker)
	return g, nil
}

// Configure gives the catalog a file's settings, along with those that the file has lost.
func (g *Guard) Configure(file *settings.Broker) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.file = file
	maps.DeleteFunc(g.entries, func(name string, _ entry) bool { return g.inFile(name) })
	for name, value := range file.LongRetention() {
		g.entries[name] = entry{Value: value}
	}
	g.apply()
	g.save()
	for _, lost := range g.Lost() {
		g.log.Warn("a setting has gone from the configuration, and stays in force for now because its default "+
			"would delete records: put it back under [kafka], or set it there to the value that is meant",
			"key", lost.Key, "value", lost.Value, "hours_left", int(lost.LeftSeconds/time.Hour.Seconds()))
	}
}

func (g *Guard) inFile(name string) bool {
	return settings.Layers{Broker: g.file}.Source(name) != kmsg.ConfigSourceDefaultConfig
}

func (g *Guard) apply() {
	lost, values := map[string]entry{}, settings.Values{}
	for name, e := range g.entries {
		if !g.inFile(name) {
			lost[name], values[name] = e, e.Value
		}
	}
	g.catalog.Configure(g.file.WithTopicDefaults(values))
	g.lost.Store(&lost)
}

// save writes only what has changed. What is in force does not depend on it, so a full disk does no harm.
func (g *Guard) save() {
	var err error
	if !maps.Equal(g.entries, g.table.All()) {
		err = g.catalog.Edit(context.Background(), catalog.Commit, 1, g.draft)[0]
	}
	if err != nil {
		g.log.Warn("cannot note the broker's retention, and will try again in an hour", "error", err)
	}
	// A timer that runs is replaced, so that a setting which was just lost gets its whole first hour.
	g.stopTimer()
	if !g.closed && (err != nil || len(*g.lost.Load()) > 0) {
		g.timer = time.AfterFunc(time.Hour, g.countHour)
	}
}

func (g *Guard) draft(d *catalog.Draft, _ int) error {
	for name := range g.table.All() {
		if _, kept := g.entries[name]; !kept {
			g.table.Delete(d, name)
		}
	}
	for name, e := range g.entries {
		if err := g.table.Put(d, name, e); err != nil {
			return err
		}
	}
	return nil
}

func (g *Guard) countHour() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		return
	}
	for name, e := range *g.lost.Load() {
		e.Hours++
		g.entries[name] = e
		if e.Hours >= graceHours {
			delete(g.entries, name)
			g.log.Warn("a setting that has gone from the configuration is no longer in force", "key", name,
				"value", e.Value)
		}
	}
	g.apply()
	g.save()
}

// Lost returns the settings that only the guard keeps in force. It does not block.
func (g *Guard) Lost() (all []health.LostSetting) {
	lost := *g.lost.Load()
	for _, name := range slices.Sorted(maps.Keys(lost)) {
		if g.catalog.Layers().Source(name) == kmsg.ConfigSourceStaticBrokerConfig { // else a client's value is in force
			left := time.Duration(graceHours-lost[name].Hours) * time.Hour
			all = append(all, health.LostSetting{Key: name, Value: lost[name].Value, LeftSeconds: left.Seconds()})
		}
	}
	return all
}

// Close waits for a write in progress.
func (g *Guard) Close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.closed = true
	g.stopTimer()
}

func (g *Guard) stopTimer() {
	if g.timer != nil {
		g.timer.Stop()
		g.timer = nil
	}
}
