package config

import (
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"
)

// WriteTOML writes the settings in effect, as a file that would give the same ones.
func (c *Config) WriteTOML(w io.Writer) error {
	encoder := toml.NewEncoder(w)
	encoder.Indent = ""
	for _, s := range sections {
		var part map[string]any
		switch tables := s.print(c); {
		case len(tables) == 0:
			continue
		case s.name == "":
			part = tables[0]
		case s.repeated():
			part = map[string]any{s.name: tables}
		default:
			part = map[string]any{s.name: tables[0]}
		}
		if err := encoder.Encode(part); err != nil {
			return err
		}
	}
	return nil
}

// Changes names the keys whose value in effect differs in next, such as
// "memory_limit", "listener.address" and "kafka.num.partitions".
func (c *Config) Changes(next *Config) []string {
	before, after := c.values(), next.values()
	all := maps.Clone(before)
	maps.Copy(all, after)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(name string) bool {
		return reflect.DeepEqual(before[name], after[name])
	})
}

// values returns the values in effect, by the key's full name and then by the position of its table.
func (c *Config) values() map[string]map[int]any {
	values := map[string]map[int]any{}
	for _, s := range sections {
		for i, table := range s.print(c) {
			for key, value := range table {
				name := strings.TrimPrefix(s.name+"."+key, ".")
				if values[name] == nil {
					values[name] = map[int]any{}
				}
				values[name][i] = value
			}
		}
	}
	return values
}

// exactSize writes a size in the largest unit that loses nothing.
func exactSize(bytes int64) string {
	for _, unit := range []struct {
		name  string
		bytes int64
	}{{"GiB", 1 << 30}, {"GB", 1e9}, {"MiB", 1 << 20}, {"MB", 1e6}} {
		if bytes%unit.bytes == 0 {
			return fmt.Sprint(bytes/unit.bytes, unit.name)
		}
	}
	return fmt.Sprint(bytes, "B")
}
