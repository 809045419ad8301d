package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Changes names the keys whose value in effect differs in next, such as
// "memory_limit", "listener.address" and "kafka.num.partitions".
func (c *Config) Changes(next *Config) ([]string, error) {
	before, err := c.flatten()
	if err != nil {
		return nil, err
	}
	after, err := next.flatten()
	if err != nil {
		return nil, err
	}
	all := maps.Clone(before)
	maps.Copy(all, after)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(name string) bool {
		return before[name] == after[name]
	}), nil
}

// flatten returns what WriteTOML writes, by key. The key of a repeated section has all its values.
func (c *Config) flatten() (map[string]string, error) {
	var text strings.Builder
	if err := c.WriteTOML(&text); err != nil {
		return nil, err
	}
	root, err := decode(text.String())
	values := map[string]string{}
	var walk func(n node)
	walk = func(n node) {
		children := n.children()
		if len(children) == 0 && !n.isTable() {
			values[n.name] += fmt.Sprintln(n.path, n.value)
		}
		for _, child := range children {
			walk(child)
		}
	}
	walk(root)
	return values, err
}
