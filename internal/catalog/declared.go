package catalog

import (
	"cmp"
	"maps"

	"skerry/internal/catalog/settings"
)

// Declaration is what the configuration file says of a topic.
type Declaration struct {
	Partitions int // 0 for the broker's default
	Settings   settings.Values
}

// Declare replaces the declarations, by topic name. The catalog keeps the map.
func (c *Catalog) Declare(topics map[string]Declaration) { c.declared.Store(&topics) }

// Defaults returns the partitions and settings for a new topic whose creator names only those in own.
// A declared topic that is deleted and then made by a client must not come back with a shorter retention.
func (c *Catalog) Defaults(name string, own settings.Values) (partitions int, all settings.Values) {
	var declared Declaration
	if topics := c.declared.Load(); topics != nil {
		declared = (*topics)[name]
	}
	all = own
	if len(declared.Settings) > 0 {
		all = maps.Clone(declared.Settings)
		maps.Copy(all, own)
	}
	return cmp.Or(declared.Partitions, int(c.Layers().Broker.DefaultPartitions)), all
}
