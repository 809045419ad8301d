package catalog

import (
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/catalog/settings"
	"skerry/protocol"
)

const (
	// A short-lived share group sets only where it starts. Settings of over smallSettingsBytes count ten times.
	maxConfiguredGroups = 20_000
	smallSettingsBytes  = 128
	maxGroupNameBytes   = 1024
)

// groupSettings holds what clients have set for single groups, which need not exist.
type groupSettings struct {
	table *Table[settings.Values]

	mu       sync.Mutex
	version  uint64                     // of the catalog, for which resolved holds
	resolved map[string]*settings.Group // "" is every group without settings of its own
}

func (c *Catalog) openGroupSettings() (err error) {
	c.groups.table, err = OpenTable(c, Schema[settings.Values]{
		Kind: GroupSettings, Plural: "groups with settings", Limit: maxConfiguredGroups,
		Weigh: func(bytes int) int {
			if bytes > smallSettingsBytes {
				return 10
			}
			return 1
		},
		Check: func(_ string, own settings.Values) error { return settings.CheckEachOfGroup(own) },
	})
	return err
}

// ConfiguredGroups returns the groups' own settings by id. It is shared: do not change it.
func (c *Catalog) ConfiguredGroups() map[string]settings.Values { return c.groups.table.All() }

// Group returns the settings in effect for a group. It is shared: do not change it.
func (c *Catalog) Group(id string) *settings.Group {
	g := &c.groups
	g.mu.Lock()
	defer g.mu.Unlock()
	if version := c.Version(); version != g.version || g.resolved == nil {
		g.version, g.resolved = version, map[string]*settings.Group{}
	}
	own, configured := g.table.Get(id)
	if !configured {
		id = ""
	}
	if g.resolved[id] == nil {
		g.resolved[id] = new(c.Layers().Broker.ResolveGroup(own))
	}
	return g.resolved[id]
}

// SetGroupSettings replaces a group's own settings.
func (d *Draft) SetGroupSettings(id string, own settings.Values) error {
	c := d.catalog
	if len(id) > maxGroupNameBytes {
		return protocol.Errorf(kerr.InvalidRequest, "The id of a group with settings may be at most %d bytes long.",
			maxGroupNameBytes)
	}
	if err := c.Layers().Broker.CheckGroup(own); err != nil {
		return protocol.Errorf(kerr.InvalidConfig, "%v", err)
	}
	if len(own) == 0 {
		c.groups.table.Delete(d, id)
		return nil
	}
	return c.groups.table.Put(d, id, own)
}
