package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"skerry/internal/catalog/settings"
	"skerry/internal/catalog/topicname"
)

// Topic is a [[topic]] section: a topic that the broker creates or updates at start-up and on reload.
type Topic struct {
	Name       string
	Partitions int // 0 for num.partitions if it is created, and no change if it exists
	Settings   settings.Values
}

// topicSection is read after [kafka], since a topic's settings must agree with the broker's.
var topicSection = &section{
	name: "topic", example: topicExample, late: true, read: (*Config).readTopics, print: (*Config).printTopics,
}

const topicExample = `name = "events"`

func (c *Config) readTopics(d *document, n node) {
	if n.value == nil {
		return
	}
	declared := map[string]string{}
	for table := range d.tables(n, topicExample) {
		topic := c.readTopic(d, table)
		key := topicname.CollisionKey(topic.Name)
		switch other, taken := declared[key]; {
		case !table.has([]string{"name"}):
			d.refuse(table, errors.New(`it has no name; add name = "events"`))
		case topic.Name == "": // readTopic has said why
		case other == topic.Name:
			d.refuse(table, fmt.Errorf("%s is declared twice", topic.Name))
		case taken:
			d.refuse(table, fmt.Errorf("%s collides with %s: Kafka takes '.' and '_' in a name as the same",
				topic.Name, other))
		case c.Kafka != nil:
			if err := c.Kafka.CheckTopic(topic.Settings); err != nil {
				d.refuse(table, fmt.Errorf("%s: %w", topic.Name, err))
			}
		}
		declared[key] = topic.Name
		c.Topics = append(c.Topics, topic)
	}
}

func (c *Config) readTopic(d *document, table node) Topic {
	topic := Topic{Settings: settings.Values{}}
	written := map[string]string{}
	for _, entry := range table.children() {
		for _, n := range entry.leaves() {
			text, err := n.commaList()
			if err == nil {
				key := n.name[len("topic."):]
				written[key], err = text, topic.set(key, text)
			}
			if err != nil {
				d.refuse(n, err)
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(written)) {
		c.doubtUnit("[[topic]] "+topic.Name, key, written[key])
	}
	return topic
}

func (t *Topic) set(key, text string) error {
	switch _, repeated := t.Settings[key]; {
	case key == "name":
		if topicname.IsInternal(text) || topicname.IsReserved(text) {
			return fmt.Errorf("%s is the broker's own topic", text)
		}
		if err := topicname.Check(text); err != nil {
			return err
		}
		t.Name = text
	case key == "partitions":
		count, err := strconv.Atoi(text)
		if err != nil || count < 1 || count > settings.MaxNewPartitions {
			return fmt.Errorf("%q is not a number from 1 to %d", text, settings.MaxNewPartitions)
		}
		t.Partitions = count
	case !slices.Contains(settings.TopicNames(), key):
		return errors.New("unknown key; " + adviseTopic(key))
	case repeated:
		return errors.New("it is set twice, with and without quotes; remove one")
	default:
		value, err := settings.ParseTopicSetting(key, text)
		if err != nil {
			return err
		}
		t.Settings[key] = value
	}
	return nil
}

func adviseTopic(key string) string {
	if meant := closest(key, append(settings.TopicNames(), "name", "partitions")); meant != "" {
		return fmt.Sprintf("did you mean %s?", meant)
	}
	if slices.Contains(settings.BrokerNames(), key) {
		return key + " belongs under [kafka]"
	}
	if elsewhere := misplaced(key); elsewhere != "" {
		return elsewhere
	}
	return `[[topic]] takes name, partitions and, beside them, topic settings such as retention.ms = "7d"`
}

func (c *Config) printTopics() (tables []map[string]any) {
	for _, topic := range c.Topics {
		table := map[string]any{"name": topic.Name}
		if topic.Partitions > 0 {
			table["partitions"] = topic.Partitions
		}
		tables = append(tables, addSettings(table, topic.Settings))
	}
	return tables
}
