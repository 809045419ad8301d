package catalog

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"skerry/internal/catalog/topicname"
	"skerry/storage"
)

// Mirror makes the topics those of another broker's catalog, whose partitions
// the store mirrors. The internal topics, and all that is not a topic, stay this broker's own.
func (c *Catalog) Mirror(ctx context.Context, other *storage.Log) error {
	records, err := readLatest(other)
	if err != nil {
		return fmt.Errorf("reading the site's topics: %w", err)
	}
	wanted := map[string]*state{}
	for _, r := range records {
		if name, isTopic := strings.CutPrefix(r.key, topicPrefix); isTopic && !topicname.IsInternal(name) {
			wanted[name] = r.state
		}
	}
	// Deletions have an edit to themselves, since a name may have passed to a new topic.
	present := c.Topics()
	errs := c.Edit(ctx, Commit, len(present), func(d *Draft, i int) error {
		if topic, want := present[i], wanted[present[i].Name]; !topic.Internal && (want == nil || want.ID != topic.ID) {
			d.steps = append(d.steps, step{record: record{key: topicPrefix + topic.Name}, item: i, deleting: topic})
		}
		return nil
	})
	if err := errors.Join(errs...); err != nil {
		return err
	}
	names := slices.Sorted(maps.Keys(wanted))
	return errors.Join(c.Edit(ctx, Commit, len(names), func(d *Draft, i int) error {
		return d.mirror(names[i], wanted[names[i]])
	})...)
}

func (d *Draft) mirror(name string, want *state) error {
	if slices.ContainsFunc(want.Logs, func(id storage.LogID) bool { return d.catalog.store.Log(id) == nil }) {
		return fmt.Errorf("a partition of the site's topic %q is missing", name)
	}
	have := d.catalog.Topic(name)
	if have == nil || len(have.Partitions) != len(want.Logs) || !maps.Equal(have.Settings, want.Settings) {
		d.steps = append(d.steps, step{record: record{topicPrefix + name, want}, item: d.item})
	}
	return nil
}
