package catalog

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/protocol"
)

// A Kind is a sort of record that the catalog keeps for another package. It begins the records' keys.
type Kind string

// A record of any other kind is from a newer version, and stops start-up.
const (
	Users         Kind = "user"
	ACLs          Kind = "acl"
	Quotas        Kind = "quota"
	GroupSettings Kind = "group"
	Forwarded     Kind = "forwarded"
	Losses        Kind = "loss"
	Retention     Kind = "retention"
)

var kinds = []Kind{Users, ACLs, Quotas, GroupSettings, Forwarded, Losses, Retention}

func kindOf(key string) (kind Kind, name string, ok bool) {
	prefix, name, found := strings.Cut(key, "/")
	kind = Kind(prefix)
	return kind, name, found && slices.Contains(kinds, kind)
}

// A Schema describes the records of one kind. V is stored as JSON.
type Schema[V any] struct {
	Kind   Kind
	Plural string // what a message calls them
	Limit  int    // of records
	// Weigh, if set, says for how many records one counts, by the bytes of its name and its encoded value.
	Weigh func(bytes int) int

	// Check, if set, refuses a stored record that makes no sense, which stops start-up.
	Check func(name string, value V) error
	// Published, if set, is given All before OpenTable returns, and after each
	// change before its Edit returns. Calls do not overlap. It must not call Edit.
	Published func(all map[string]V)
}

// A Table holds the records of one kind by name. Lookups take no lock and see only what is durable.
// The catalog never logs them.
type Table[V any] struct {
	schema Schema[V]
	all    atomic.Pointer[map[string]V]
	weight atomic.Int64 // of all
}

// OpenTable decodes the records of a kind. Each kind is opened once, at start-up.
func OpenTable[V any](c *Catalog, schema Schema[V]) (*Table[V], error) {
	c.editing <- struct{}{}
	defer func() { <-c.editing }()
	t := &Table[V]{schema: schema}
	t.all.Store(&map[string]V{})
	if err := t.apply(c.unopened[schema.Kind]); err != nil {
		return nil, fmt.Errorf("reading the %s: %w (nothing was deleted)", schema.Plural, err)
	}
	delete(c.unopened, schema.Kind)
	c.tables[schema.Kind] = t.apply
	c.publishing.Lock()
	defer c.publishing.Unlock()
	c.tableUsages = append(c.tableUsages, t.usage)
	return t, nil
}

func (t *Table[V]) apply(records []record) error {
	all := maps.Clone(t.All())
	for _, r := range records {
		_, name, _ := kindOf(r.key)
		if old, existed := all[name]; existed {
			encoded, _ := json.Marshal(old) // it was decoded from JSON
			t.weight.Add(-int64(t.weigh(name, encoded)))
		}
		if r.state == nil {
			delete(all, name)
			continue
		}
		value, err := t.decode(name, r.state.Value)
		if err != nil {
			return fmt.Errorf("record %q: %w", r.key, err)
		}
		all[name] = value
		t.weight.Add(int64(t.weigh(name, r.state.Value)))
	}
	t.all.Store(&all)
	if t.schema.Published != nil {
		t.schema.Published(all)
	}
	return nil
}

// weigh returns what a record counts against the limit. Nil is no record.
func (t *Table[V]) weigh(name string, encoded []byte) int {
	switch {
	case encoded == nil:
		return 0
	case t.schema.Weigh == nil:
		return 1
	}
	return t.schema.Weigh(len(name) + len(encoded))
}

func (t *Table[V]) decode(name string, encoded []byte) (value V, err error) {
	if err := json.Unmarshal(encoded, &value); err != nil || t.schema.Check == nil {
		return value, err
	}
	return value, t.schema.Check(name, value)
}

// encode refuses a value that would keep the broker from starting again, or that would be read back as another.
func (t *Table[V]) encode(name string, value V) ([]byte, error) {
	encoded, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	decoded, err := t.decode(name, encoded)
	if err != nil {
		return nil, err
	}
	// JSON has an escape for each byte that is not UTF-8, and reads that as a character which needs none.
	if again, _ := json.Marshal(decoded); !bytes.Equal(again, encoded) {
		return nil, errors.New("the value cannot be stored as it is: its texts must be UTF-8")
	}
	return encoded, nil
}

// All returns a snapshot. It is shared: do not change it or its values.
func (t *Table[V]) All() map[string]V { return *t.all.Load() }

// Get returns one record of All.
func (t *Table[V]) Get(name string) (value V, ok bool) {
	value, ok = t.All()[name]
	return value, ok
}

// Put sets a record. Unlike a topic, a record may change more than once in a
// draft, and the last change holds. One that changes nothing writes nothing.
func (t *Table[V]) Put(d *Draft, name string, value V) error {
	encoded, err := t.encode(name, value)
	if err != nil {
		return protocol.Errorf(kerr.InvalidRequest, "%v", err)
	}
	before := t.drafted(d, name)
	if bytes.Equal(before, encoded) && !t.isDrafted(d, name) {
		return nil
	}
	growth := t.weigh(name, encoded) - t.weigh(name, before)
	if growth > 0 && int(t.weight.Load())+d.growth[t.schema.Kind]+growth > t.schema.Limit {
		return protocol.Errorf(kerr.PolicyViolation,
			"The broker has reached its limit of %d %s.", t.schema.Limit/t.weigh(name, encoded), t.schema.Plural)
	}
	d.growth[t.schema.Kind] += growth
	d.values[t.key(name)] = encoded
	d.steps = append(d.steps, step{record: record{t.key(name), &state{Value: encoded}}, item: d.item})
	return nil
}

// Delete removes a record, and reports whether there was one.
func (t *Table[V]) Delete(d *Draft, name string) bool {
	before := t.drafted(d, name)
	existed := before != nil
	d.growth[t.schema.Kind] -= t.weigh(name, before)
	if existed || t.isDrafted(d, name) {
		d.values[t.key(name)] = nil
		d.steps = append(d.steps, step{record: record{key: t.key(name)}, item: d.item})
	}
	return existed
}

// isDrafted reports whether the draft changes a record. An item that repeats
// that change needs a step of its own, or it would succeed though the write failed.
func (t *Table[V]) isDrafted(d *Draft, name string) bool {
	_, changed := d.values[t.key(name)]
	return changed
}

// drafted returns a record's value as the draft so far would leave it, or nil.
func (t *Table[V]) drafted(d *Draft, name string) []byte {
	encoded, changed := d.values[t.key(name)]
	if value, ok := t.Get(name); ok && !changed {
		encoded, _ = json.Marshal(value) // it was decoded from JSON
	}
	return encoded
}

func (t *Table[V]) key(name string) string { return string(t.schema.Kind) + "/" + name }

// applyTables publishes the records that belong to tables, and returns the others.
func (c *Catalog) applyTables(records []record) (others []record, err error) {
	byKind := map[Kind][]record{}
	for _, r := range records {
		if kind, _, ok := kindOf(r.key); ok {
			byKind[kind] = append(byKind[kind], r)
		} else {
			others = append(others, r)
		}
	}
	for kind, records := range byKind {
		if apply := c.tables[kind]; apply == nil {
			c.unopened[kind] = records
		} else if err := apply(records); err != nil {
			return nil, err
		}
	}
	return others, nil
}
