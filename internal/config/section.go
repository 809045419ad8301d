package config

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// sections is the whole file, in the order in which WriteTOML prints it. The first has the keys at the top of the file.
var sections []*section

// The list is filled here, since the advice that a section gives about an unknown key refers to the list.
func init() {
	sections = []*section{
		topSection, listenerSection, adminSection, userSection, securitySection, aclSection(), storageSection,
		probesSection, kafkaSection, topicSection, tieringSection, uplinkSection, forwardSection,
	}
}

// A section can read and print one part of the file. Most are made by [tableOf.section].
type section struct {
	name string
	// example shows a key of a section that may be repeated. It is empty for any other section.
	example string
	// late has the section read after the others, and even if the file lacks it.
	late bool
	keys []string
	// read fills the Config from the section's node, and leaves any problems in the document.
	read func(*Config, *document, node)
	// readKey reads one key of the section that stands at the top of the file. It may be nil.
	readKey func(*Config, *document, node)
	// print returns the values in effect, with a map for each table.
	print func(*Config) []map[string]any
}

func (s *section) repeated() bool { return s.example != "" }

// header returns the line that begins the section in a file.
func (s *section) header() string {
	if s.repeated() {
		return "[[" + s.name + "]]"
	}
	return "[" + s.name + "]"
}

// findSection returns the section with a name, or nil. The empty name finds nothing.
func findSection(name string) *section {
	if i := slices.IndexFunc(sections, func(s *section) bool { return s.name == name }); i > 0 {
		return sections[i]
	}
	return nil
}

// splitName splits "storage.io" into its section and its key.
func splitName(name string) (_ *section, key string) {
	first, key, _ := strings.Cut(name, ".")
	if s := findSection(first); s != nil {
		return s, key
	}
	return sections[0], name
}

// read fills c from the document, and leaves any problems there.
func (c *Config) read(d *document) {
	late := map[*section]node{}
	for _, n := range d.root.children() {
		s, _ := splitName(n.name)
		switch isKey := n.name != s.name || s.name == ""; {
		case isKey && s.repeated():
			d.refuse(n, errors.New("this belongs under "+s.header()))
		case isKey && s.readKey == nil:
			refuseUnknown(d, n)
		case isKey:
			s.readKey(c, d, n)
		case !s.repeated() && !n.isTable():
			d.refuse(n, fmt.Errorf("this is a section; write %s on a line of its own, with its keys below", s.header()))
		case s.late:
			late[s] = n
		default:
			s.read(c, d, n)
		}
	}
	for _, s := range sections {
		if s.late {
			s.read(c, d, late[s])
		}
	}
	if len(c.Listeners) == 0 {
		c.Listeners = []Listener{{Address: defaultListen}}
	}
}

// tableOf declares a section that has fixed keys, and whose tables are each read into an S.
type tableOf[S any] struct {
	name, example string // as in section
	limit         int    // the most tables that there may be, or 0 for any number
	keys          []key[S]
	// open returns where the next table goes, with its defaults, and all returns the tables that a Config has.
	// Both are nil if the keys are fields of Config itself.
	open func(*Config) *S
	all  func(*Config) []S
	// check, which may be nil, looks at a whole table. The flag good is false if one of its keys was refused.
	check func(c *Config, d *document, table node, s *S, good bool)
}

func (t tableOf[S]) section() *section {
	if t.open == nil {
		t.open = func(c *Config) *S { return any(c).(*S) }
		t.all = func(c *Config) []S { return []S{*t.open(c)} }
	}
	s := &section{name: t.name, example: t.example, read: t.read, print: t.print}
	s.readKey = func(c *Config, d *document, n node) { t.readKey(d, n, t.open(c)) }
	for _, k := range t.keys {
		s.keys = append(s.keys, k.name)
	}
	slices.Sort(s.keys)
	return s
}

func (t tableOf[S]) read(c *Config, d *document, n node) {
	count := 0
	for table := range d.tables(n, t.example) {
		count++
		if t.limit > 0 && count > t.limit {
			d.refuse(table, fmt.Errorf("there may be %d of these sections", t.limit))
			return
		}
		s, before := t.open(c), len(d.problems)
		for _, entry := range table.children() {
			t.readKey(d, entry, s)
		}
		if t.check != nil {
			t.check(c, d, table, s, len(d.problems) == before)
		}
	}
}

func (t tableOf[S]) readKey(d *document, n node, s *S) {
	_, name := splitName(n.name)
	if i := slices.IndexFunc(t.keys, func(k key[S]) bool { return k.name == name }); i >= 0 {
		t.keys[i].read(d, n, s)
	} else {
		refuseUnknown(d, n)
	}
}

func (t tableOf[S]) print(c *Config) (tables []map[string]any) {
	for _, s := range t.all(c) {
		table := map[string]any{}
		for _, k := range t.keys {
			if value := k.print(&s); k.flags&printZero != 0 || !reflect.ValueOf(value).IsZero() {
				table[k.name] = value
			}
		}
		if len(table) > 0 {
			tables = append(tables, table)
		}
	}
	return tables
}

// appendTo adds an item to a list, and returns where it is.
func appendTo[T any](list *[]T, item T) *T {
	*list = append(*list, item)
	return &(*list)[len(*list)-1]
}
