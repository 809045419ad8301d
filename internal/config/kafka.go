package config

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"skerry/internal/catalog/settings"
)

// counterparts are the keys of ours that do the job of a Kafka setting.
var counterparts = map[string]string{
	"log.dir":               "data_dir at the top of the file",
	"log.dirs":              "data_dir at the top of the file",
	"listeners":             "address under [[listener]]",
	"authorizer.class.name": "acls = true under [security]",
	"advertised.listeners":  "advertise under [[listener]]",
}

// kafkaSection is read late, since the settings depend on whether there is a [tiering] section.
var kafkaSection = &section{
	name: "kafka", late: true, read: (*Config).readKafka,
	print: func(c *Config) []map[string]any {
		if len(c.kafkaText) == 0 {
			return nil
		}
		return []map[string]any{addSettings(map[string]any{}, c.kafkaText)}
	},
}

func addSettings(table map[string]any, values map[string]string) map[string]any {
	for name, value := range values {
		table[name] = value
	}
	return table
}

func (c *Config) readKafka(d *document, table node) {
	c.kafkaText = map[string]string{}
	nodes := map[string]node{}
	known := settings.BrokerNames()
	for _, entry := range table.children() {
		for _, n := range entry.leaves() {
			_, name := splitName(n.name)
			text, err := n.commaList()
			if name == settings.SuperUsers {
				text, err = n.list(";")
			}
			switch _, repeated := nodes[name]; {
			case !slices.Contains(known, name):
				refuseUnknown(d, n)
			case repeated:
				d.refuse(n, errors.New("it is set twice, with and without quotes; remove one"))
			case err != nil:
				d.refuse(n, err)
			default:
				c.kafkaText[name], nodes[name] = text, n
				c.doubtUnit("[kafka]", name, text)
			}
		}
	}
	var err error
	if c.Kafka, err = settings.ParseBroker(c.kafkaText); err != nil {
		d.report(nodes[firstMentioned(err.Error(), slices.Sorted(maps.Keys(nodes)))], err)
		return
	}
	c.Kafka.Tiered = c.Tiering != nil
}

// firstMentioned returns the name that comes first in a message, or "".
func firstMentioned(message string, names []string) string {
	for word := range strings.FieldsSeq(message) {
		if word = strings.Trim(word, `:,.'"`); slices.Contains(names, word) {
			return word
		}
	}
	return ""
}
