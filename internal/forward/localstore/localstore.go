package localstore

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"skerry/internal/catalog"
)

// maxEntries is far above an entry for each partition and one for each topic of each section.
const maxEntries = 1_000_000

// A Table maps keys to JSON values. It is safe for concurrent use.
type Table struct {
	catalog *catalog.Catalog
	*catalog.Table[json.RawMessage]
}

// Open opens the table in a catalog.
func Open(c *catalog.Catalog) (Table, error) {
	schema := catalog.Schema[json.RawMessage]{
		Kind: catalog.Forwarded, Plural: "forwarding positions", Limit: maxEntries,
	}
	table, err := catalog.OpenTable(c, schema)
	return Table{c, table}, err
}

// Load decodes an entry, and reports false if it is missing or invalid. Without it, records are at worst sent again.
func (n Table) Load(name string, value any) bool {
	encoded, found := n.Get(name)
	return found && json.Unmarshal(encoded, value) == nil
}

// Save durably writes entries in the order of their keys. A nil value deletes an entry.
func (n Table) Save(ctx context.Context, values map[string]any) error {
	if len(values) == 0 {
		return nil
	}
	return n.catalog.Edit(ctx, catalog.Commit, 1, func(d *catalog.Draft, _ int) error {
		for _, name := range slices.Sorted(maps.Keys(values)) {
			if values[name] == nil {
				n.Delete(d, name)
				continue
			}
			encoded, err := json.Marshal(values[name])
			if err == nil {
				err = n.Put(d, name, encoded)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})[0]
}

// TopicOf returns the topic whose id begins a name, or nil if it has been deleted.
func (n Table) TopicOf(name string) *catalog.Topic {
	text, _, _ := strings.Cut(name, "/")
	id, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil || len(id) != 16 {
		return nil
	}
	return n.catalog.TopicByID([16]byte(id))
}

// IDText returns a topic's id as it is written in keys.
func IDText(id [16]byte) string { return base64.RawURLEncoding.EncodeToString(id[:]) }

// Topics returns the topics of the catalog.
func (n Table) Topics() []*catalog.Topic { return n.catalog.Topics() }
