package forward

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"skerry/internal/catalog"
)

// maxNotes is far above a note for each partition and one for each topic of each section.
const maxNotes = 1_000_000

// notes are what forwarding keeps in the catalog: the history and the hints.
type notes struct {
	catalog *catalog.Catalog
	*catalog.Table[json.RawMessage]
}

func openNotes(c *catalog.Catalog) (notes, error) {
	schema := catalog.Schema[json.RawMessage]{Kind: catalog.Forwarded, Plural: "forwarding positions", Limit: maxNotes}
	table, err := catalog.OpenTable(c, schema)
	return notes{c, table}, err
}

// load reports false for a note that is missing or makes no sense. Without it, records are at worst sent again.
func (n notes) load(name string, value any) bool {
	encoded, found := n.Get(name)
	return found && json.Unmarshal(encoded, value) == nil
}

// store writes notes in the order of their names. A nil value deletes one.
func (n notes) store(ctx context.Context, values map[string]any) error {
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

// topicOf returns the topic whose id begins a name, or nil if it has been deleted.
func (n notes) topicOf(name string) *catalog.Topic {
	text, _, _ := strings.Cut(name, "/")
	id, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil || len(id) != 16 {
		return nil
	}
	return n.catalog.TopicByID([16]byte(id))
}

func idText(id [16]byte) string { return base64.RawURLEncoding.EncodeToString(id[:]) }

// topics returns the topics of the catalog.
func (n notes) topics() []*catalog.Topic { return n.catalog.Topics() }
