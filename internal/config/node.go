package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// A node is a value, a table or a list, with its place in the document.
type node struct {
	path  []string // keys, and positions in lists
	name  string   // the keys alone, joined by dots
	value any
}

func (n node) has(path []string) bool {
	return len(path) == 0 || slices.ContainsFunc(n.children(), func(child node) bool {
		return child.key() == path[0] && child.has(path[1:])
	})
}

func (n node) key() string { return n.path[len(n.path)-1] }

func (n node) isTable() bool {
	_, ok := n.value.(map[string]any)
	return ok
}

// children returns the entries of a table, or the items of a list.
func (n node) children() (children []node) {
	add := func(step, name string, value any) {
		children = append(children, node{append(slices.Clip(n.path), step), name, value})
	}
	switch v := n.value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(v)) {
			add(key, strings.TrimPrefix(n.name+"."+key, "."), v[key])
		}
	case []map[string]any:
		for i, item := range v {
			add(strconv.Itoa(i), n.name, item)
		}
	case []any:
		for i, item := range v {
			add(strconv.Itoa(i), n.name, item)
		}
	}
	return children
}

// leaves returns the values under a node, through any depth of dotted keys.
func (n node) leaves() (leaves []node) {
	if !n.isTable() || len(n.children()) == 0 {
		return []node{n}
	}
	for _, child := range n.children() {
		leaves = append(leaves, child.leaves()...)
	}
	return leaves
}

// text returns a string, number or boolean as text, so that quotes around it are optional.
func (n node) text() (string, error) {
	switch v := n.value.(type) {
	case string:
		return strings.TrimSpace(v), nil
	case int64, bool:
		return fmt.Sprint(v), nil
	case float64:
		// The point stays, or 1.000 would pass for the whole number 1.
		text := strconv.FormatFloat(v, 'f', -1, 64)
		if !strings.Contains(text, ".") {
			text += ".0"
		}
		return text, nil
	}
	return "", errors.New("this takes one string, number or boolean")
}

// commaList returns a value as text, and a list as Kafka writes one.
func (n node) commaList() (string, error) { return n.list(",") }

func (n node) list(separator string) (string, error) {
	if _, isList := n.value.([]any); !isList {
		return n.text()
	}
	var items []string
	for _, item := range n.children() {
		text, err := item.text()
		if err != nil {
			return "", err
		}
		items = append(items, text)
	}
	return strings.Join(items, separator), nil
}
