package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// read fills c from the document, and leaves any problems there.
func (c *Config) read(d *document) {
	var kafka []node
	var topics node
	for _, n := range d.root.children() {
		section, _ := splitName(n.name)
		switch header, isSection := sections[n.name]; {
		case n.name == "topic":
			topics = n
		case n.name == "listener":
			c.readListeners(d, n)
		case n.name == "user":
			c.readUsers(d, n)
		case n.name == "acl":
			c.readACLs(d, n)
		case n.name == "forward":
			c.readForwards(d, n)
		case strings.HasPrefix(sections[section], "[["):
			d.refuse(n, errors.New("this belongs under "+sections[section]))
		case !isSection:
			c.readKey(d, n)
		case !n.isTable():
			d.refuse(n, fmt.Errorf("this is a section; write %s on a line of its own, with its keys below", header))
		case n.name == "kafka":
			kafka = n.children()
		default:
			c.readKeys(d, n)
			switch n.name {
			case "tiering":
				c.checkTiering(d, n)
			case "admin":
				d.checkTLS(n, &c.AdminTLS)
			}
		}
	}
	c.readKafka(d, kafka)
	if topics.value != nil {
		c.readTopics(d, topics)
	}
	if len(c.Listeners) == 0 {
		c.Listeners = []Listener{{Address: defaultListen}}
	}
}

func (c *Config) readListeners(d *document, n node) {
	for table := range d.tables(n, fmt.Sprintf("address = %q", defaultListen)) {
		c.Listeners = append(c.Listeners, Listener{Address: defaultListen})
		c.readKeys(d, table)
		d.checkTLS(table, &c.lastListener().TLS)
	}
}

// readKeys reads a table's entries, and reports whether all were good.
func (c *Config) readKeys(d *document, table node) (good bool) {
	before := len(d.problems)
	for _, entry := range table.children() {
		c.readKey(d, entry)
	}
	return len(d.problems) == before
}

func (c *Config) readKey(d *document, n node) {
	set, known := keys[n.name]
	if !known {
		refuseUnknown(d, n)
		return
	}
	text, err := n.text()
	if slices.Contains(listKeys, n.name) {
		text, err = n.commaList()
	}
	if err == nil {
		err = set(c, text)
	}
	if err != nil {
		d.refuse(n, err)
	}
}
