package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"skerry/internal/units"
)

const (
	memoryLimitMin = 64 << 20
	diskBudgetMin  = 64 << 20
	commitDelayMax = time.Second

	unlimitedBudget = "unlimited"
)

// A keyTable says how to read some keys.
type keyTable = map[string]func(c *Config, text string) error

// keys is every key outside [kafka], and how to read it.
var keys = merged(coreKeys, siteKeys, tieringKeys, loginKeys, probeKeys, forwardKeys, accessKeys)

var coreKeys = keyTable{
	"data_dir":             into(parseDir, func(c *Config) *string { return &c.DataDir }),
	"memory_limit":         into(parseMemoryLimit, func(c *Config) *int64 { return &c.MemoryLimit }),
	"listener.address":     into(parseListenAddress, func(c *Config) *string { return &c.lastListener().Address }),
	"listener.advertise":   into(parseAdvertise, func(c *Config) *string { return &c.lastListener().Advertise }),
	"admin.address":        into(parseAdminAddress, func(c *Config) *string { return &c.AdminAddress }),
	"storage.io":           into(parseIO, func(c *Config) *string { return &c.IO }),
	"storage.disk_budget":  into(parseDiskBudget, func(c *Config) *int64 { return &c.DiskBudget }),
	"storage.commit_delay": into(parseCommitDelay, func(c *Config) *time.Duration { return &c.CommitDelay }),
}

var sections = map[string]string{
	"listener": "[[listener]]", "admin": "[admin]", "storage": "[storage]", "kafka": "[kafka]", "topic": "[[topic]]",
	"tiering": "[tiering]", "uplink": "[uplink]", "probes": "[probes]", "user": "[[user]]", "forward": "[[forward]]",
	"security": "[security]", "acl": "[[acl]]",
}

// listKeys take a list, or one text with commas.
var listKeys = []string{"listener.sasl", "admin.login", "user.credentials", "forward.brokers", "forward.topics"}

func merged[V any](tables ...map[string]V) map[string]V {
	all := map[string]V{}
	for _, table := range tables {
		maps.Copy(all, table)
	}
	return all
}

func into[T any](parse func(string) (T, error), field func(*Config) *T) func(*Config, string) error {
	return func(c *Config, text string) (err error) {
		*field(c), err = parse(text)
		return err
	}
}

func (c *Config) lastListener() *Listener { return &c.Listeners[len(c.Listeners)-1] }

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

func parseSwitch(text string) (bool, error) {
	on, err := strconv.ParseBool(text)
	if err != nil {
		return false, fmt.Errorf("%q is not true or false", text)
	}
	return on, nil
}

func parseList[T any](text string, parse func(string) (T, error)) (items []T, err error) {
	if text == "" {
		return nil, nil
	}
	for field := range strings.SplitSeq(text, ",") {
		item, err := parse(strings.TrimSpace(field))
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return items, nil
}

func parseMemoryLimit(text string) (int64, error) {
	bytes, err := units.ParseSize(text)
	switch {
	case err != nil:
		return 0, err
	case bytes >= memoryLimitMin:
		return bytes, nil
	case strings.Trim(text, "0123456789") == "":
		return 0, fmt.Errorf(`%s bytes is below the minimum of 64MiB; give a unit, as in "128MiB"`, text)
	}
	return 0, fmt.Errorf(`%q is below the minimum; write "64MiB" (67.1MB) or more`, text)
}

func parseDiskBudget(text string) (int64, error) {
	if text == unlimitedBudget {
		return 0, nil
	}
	bytes, err := units.ParseSize(text)
	if err == nil && bytes < diskBudgetMin {
		return 0, fmt.Errorf(`%q is below the minimum; write "64MiB" or more, or %q`, text, unlimitedBudget)
	}
	return bytes, err
}

func formatDiskBudget(bytes int64) string {
	if bytes == 0 {
		return unlimitedBudget
	}
	return exactSize(bytes)
}

func parseCommitDelay(text string) (time.Duration, error) {
	delay, err := units.ParseDuration(text)
	if delay > commitDelayMax {
		return 0, fmt.Errorf(`%q is above the maximum of 1s, and every acknowledgement would wait for it; try "50ms"`, text)
	}
	return delay, err
}

func parseIO(text string) (string, error) {
	choices := []string{"auto", "io_uring", "syscall"}
	if io := strings.ToLower(text); slices.Contains(choices, io) {
		return io, nil
	}
	return "", fmt.Errorf(`%q is not "auto", "io_uring" or "syscall"; try %q`, text, cmp.Or(closest(text, choices), "auto"))
}

// keysIn lists what may stand in a section, or at the top of the file for "".
func keysIn(section string) (names []string) {
	for _, name := range slices.Sorted(maps.Keys(keys)) {
		if in, key := splitName(name); in == section {
			names = append(names, key)
		}
	}
	return names
}

// splitName splits "storage.io" into its section and its key.
func splitName(name string) (section, key string) {
	if section, key, _ := strings.Cut(name, "."); sections[section] != "" {
		return section, key
	}
	return "", name
}
