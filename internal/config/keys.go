package config

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// unlimited stands for no cap on a size or a rate.
const unlimited = "unlimited"

// A keyTable says how to read some keys.
type keyTable = map[string]func(c *Config, text string) error

// keys is every key outside [kafka], and how to read it.
var keys = merged(coreKeys, siteKeys, tieringKeys, loginKeys, forwardKeys, accessKeys)

var coreKeys = keyTable{
	"data_dir":             into(parseDir, func(c *Config) *string { return &c.DataDir }),
	"memory_limit":         into(parseMemoryLimit, func(c *Config) *int64 { return &c.MemoryLimit }),
	"listener.address":     into(parseListenAddress, func(c *Config) *string { return &c.lastListener().Address }),
	"listener.advertise":   into(parseAdvertise, func(c *Config) *string { return &c.lastListener().Advertise }),
	"admin.address":        into(parseAdminAddress, func(c *Config) *string { return &c.AdminAddress }),
	"storage.io":           into(oneOf("auto", "io_uring", "syscall"), func(c *Config) *string { return &c.IO }),
	"storage.disk_budget":  into(parseDiskBudget, func(c *Config) *int64 { return &c.DiskBudget }),
	"storage.commit_delay": into(parseCommitDelay, func(c *Config) *time.Duration { return &c.CommitDelay }),
	"probes.enabled":       into(parseOptionalSwitch, func(c *Config) **bool { return &c.Probes }),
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

func parseSwitch(text string) (bool, error) {
	on, err := strconv.ParseBool(text)
	if err != nil {
		return false, fmt.Errorf("%q is not true or false", text)
	}
	return on, nil
}

func parseOptionalSwitch(text string) (*bool, error) {
	on, err := parseSwitch(text)
	return &on, err
}

// oneOf reads a keyword. The first is the one to suggest if no other is close.
func oneOf(choices ...string) func(string) (string, error) {
	return func(text string) (string, error) {
		if word := strings.ToLower(text); slices.Contains(choices, word) {
			return word, nil
		}
		return "", fmt.Errorf("%q is not one of %s; try %q", text, inWords(choices), cmp.Or(closest(text, choices), choices[0]))
	}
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
