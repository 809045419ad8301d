package catalog

import (
	"errors"
	"maps"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/testkit/memdisk"
)

func TestTable(t *testing.T) {
	var published map[string]int
	schema := Schema[int]{
		Kind: Quotas, Plural: "numbers", Limit: 2, Published: func(all map[string]int) { published = all },
	}
	w := open(t, memdisk.New(1), nil)
	table, err := OpenTable(w.Catalog, schema)
	must(t, err)
	must(t, w.edit(func(d *Draft) error {
		must(t, errors.Join(table.Put(d, "a", 1), table.Put(d, "b", 2), table.Put(d, "a", 3)))
		wantError(t, table.Put(d, "c", 4), kerr.PolicyViolation)
		if !table.Delete(d, "b") || table.Delete(d, "b") || len(table.All()) > 0 {
			t.Error("a record is deleted once, and lookups do not see a draft")
		}
		return table.Put(d, "c/d", 4)
	}))
	want := map[string]int{"a": 3, "c/d": 4}
	if !maps.Equal(published, want) {
		t.Errorf("published %v; want %v", published, want)
	}

	end := w.log.Bounds().End
	must(t, w.edit(func(d *Draft) error { return table.Put(d, "a", 3) }))
	if w.log.Bounds().End != end {
		t.Error("a change that changes nothing was written")
	}

	must(t, w.store.Close())
	w = open(t, w.disk, nil)
	strict := schema
	strict.Check = func(string, int) error { return errors.New("senseless") }
	if _, err := OpenTable(w.Catalog, strict); err == nil || !strings.Contains(err.Error(), `"quota/a": senseless`) {
		t.Errorf("got %v; want the record named", err)
	}
	table, err = OpenTable(w.Catalog, schema)
	must(t, err)
	if !maps.Equal(table.All(), want) {
		t.Errorf("after a restart: %v; want %v", table.All(), want)
	}
}

func TestARepeatedChangeFailsWithTheFirst(t *testing.T) {
	w := open(t, memdisk.New(1), nil)
	table, err := OpenTable(w.Catalog, Schema[int]{Kind: ACLs, Limit: 2})
	must(t, err)
	must(t, w.edit(func(d *Draft) error { return table.Put(d, "old", 1) }))
	must(t, w.store.Close())
	for i, err := range w.Edit(t.Context(), Commit, 4, func(d *Draft, i int) error {
		if i < 2 {
			return table.Put(d, "new", 1)
		}
		table.Delete(d, "old")
		return nil
	}) {
		if err == nil {
			t.Errorf("change %d was acknowledged, and nothing was written", i)
		}
	}
}
