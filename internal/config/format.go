package config

import (
	"fmt"
	"io"
	"maps"
	"reflect"

	"github.com/BurntSushi/toml"
)

// WriteTOML writes the settings in effect, as a file that would give the same ones.
func (c *Config) WriteTOML(w io.Writer) error {
	file := struct {
		DataDir     string              `toml:"data_dir"`
		MemoryLimit string              `toml:"memory_limit"`
		Site        string              `toml:"site,omitempty"`
		Listeners   []map[string]any    `toml:"listener"`
		Admin       map[string]any      `toml:"admin"`
		Users       []map[string]string `toml:"user,omitempty"`
		Security    map[string]bool     `toml:"security"`
		ACLs        []map[string]any    `toml:"acl,omitempty"`
		Storage     map[string]string   `toml:"storage"`
		Probes      map[string]bool     `toml:"probes,omitempty"`
		Kafka       map[string]string   `toml:"kafka,omitempty"`
		Topics      []map[string]any    `toml:"topic,omitempty"`
		Tiering     map[string]any      `toml:"tiering,omitempty"`
		Uplink      map[string]string   `toml:"uplink,omitempty"`
		Forwards    []map[string]any    `toml:"forward,omitempty"`
	}{
		DataDir:     c.DataDir,
		MemoryLimit: exactSize(c.MemoryLimit),
		Admin:       c.adminTable(),
		Users:       c.userTables(),
		Security:    map[string]bool{"acls": c.Access.On},
		ACLs:        c.Access.tables(),
		Storage:     map[string]string{"io": c.IO, "commit_delay": c.CommitDelay.String(), "disk_budget": formatDiskBudget(c.DiskBudget)},
		Kafka:       c.kafkaText,
		Topics:      c.topicTables(),
		Site:        c.Site,
		Tiering:     c.Tiering.table(),
		Uplink:      c.uplinkTable(),
		Forwards:    c.forwardTables(),
	}
	if c.Probes != nil {
		file.Probes = map[string]bool{"enabled": *c.Probes}
	}
	for _, l := range c.Listeners {
		file.Listeners = append(file.Listeners, l.table())
	}
	encoder := toml.NewEncoder(w)
	encoder.Indent = ""
	return encoder.Encode(file)
}

// given takes out of a table the keys that are not set.
func given(table map[string]any) map[string]any {
	maps.DeleteFunc(table, func(_ string, value any) bool { return reflect.ValueOf(value).IsZero() })
	return table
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
