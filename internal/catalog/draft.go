package catalog

import (
	"crypto/rand"
	"maps"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/catalog/settings"
	"skerry/internal/catalog/topicname"
	"skerry/protocol"
	"skerry/storage"
)

// A Draft gathers the changes of one Edit, at most one for each topic. A method
// that returns an error has added nothing. Lookups do not see a draft, and the
// topics that its methods take must have been looked up during the Edit.
type Draft struct {
	catalog   *Catalog
	steps     []step
	item      int               // the one being decided
	keys      map[string]bool   // of the steps' records
	lookalike map[string]string // new topics' names by topicname.CollisionKey
	usage     usage
	values    map[string][]byte // of the tables' changed records, by key; nil if deleted
	growth    map[Kind]int      // in records
}

// A step is a record and what storage must do in the same commit.
type step struct {
	record
	item     int
	newLogs  int // to create, and to add to the record
	config   storage.LogConfig
	deleting *Topic
}

// add appends a step that makes a topic grow by so much.
func (d *Draft) add(s step, topic string, more usage) error {
	if d.catalog.store.IsMirror() && topic != "" && !topicname.IsInternal(topic) {
		return storage.ErrMirrored
	}
	if d.keys[s.key] {
		return protocol.Errorf(kerr.InvalidRequest, "Each resource must appear at most once.")
	}
	if err := d.reserve(topic, more); err != nil {
		return err
	}
	s.item = d.item
	d.keys[s.key] = true
	d.steps = append(d.steps, s)
	return nil
}

// CheckNewName refuses a name that Create would refuse.
func (d *Draft) CheckNewName(name string) error {
	if err := topicname.Check(name); err != nil {
		return err
	}
	if topicname.IsReserved(name) {
		return protocol.Errorf(kerr.InvalidRequest, "Creation of internal topic %s is prohibited.", name)
	}
	key := topicname.CollisionKey(name)
	other, taken := d.catalog.lookalike[key]
	if !taken {
		other, taken = d.lookalike[key]
	}
	if !taken && topicname.IsInternal(key) && name != key {
		other, taken = key, true // or its coordinator could never create it
	}
	switch {
	case !taken:
		return nil
	case other == name:
		return protocol.Errorf(kerr.TopicAlreadyExists, "Topic '%s' already exists.", name)
	}
	return protocol.Errorf(kerr.InvalidTopicException, "Topic '%s' collides with existing topic: %s", name, other)
}

// CheckSettings refuses settings that no topic may have.
func (d *Draft) CheckSettings(own settings.Values) error {
	if err := checkValues(own); err != nil {
		return err
	}
	if err := d.catalog.Layers().Broker.CheckTopic(own); err != nil {
		return protocol.Errorf(kerr.InvalidConfig, "%v", err)
	}
	return nil
}

// Create adds a topic and returns the id that it will have. The catalog keeps own.
func (d *Draft) Create(name string, partitions int, own settings.Values) (id [16]byte, err error) {
	if err := d.CheckNewName(name); err != nil {
		return id, err
	}
	if partitions < 1 {
		return id, protocol.Errorf(kerr.InvalidPartitions,
			"Number of partitions was set to an invalid non-positive value.")
	}
	if err := d.checkShape(name, partitions, own); err != nil {
		return id, err
	}
	s := step{
		record:  record{topicPrefix + name, &state{ID: newTopicID(), Settings: own}},
		newLogs: partitions,
		config:  d.catalog.effect(name, own).Log,
	}
	if err := d.add(s, name, usage{1, partitions, sizeOf(own)}); err != nil {
		return id, err
	}
	d.lookalike[topicname.CollisionKey(name)] = name
	return s.state.ID, nil
}

func (d *Draft) checkShape(name string, partitions int, own settings.Values) error {
	if err := d.CheckSettings(own); err != nil {
		return err
	}
	return d.catalog.protectInternal(name, partitions, own)
}

// newTopicID avoids, as Kafka does, an id whose text begins with '-' and so looks like a flag.
func newTopicID() (id topicID) {
	for {
		rand.Read(id[:])
		if text, _ := id.MarshalText(); text[0] != '-' {
			return id
		}
	}
}

// AddPartitions gives a topic so many more partitions.
func (d *Draft) AddPartitions(topic *Topic, more int) error {
	if err := d.catalog.protectInternal(topic.Name, len(topic.Partitions)+more, topic.Settings); err != nil {
		return err
	}
	return d.add(step{record: recordOf(topic, topic.Settings), newLogs: more, config: topic.Log}, topic.Name,
		usage{partitions: more})
}

// SetTopicSettings replaces a topic's own settings. The catalog keeps own.
func (d *Draft) SetTopicSettings(topic *Topic, own settings.Values) error {
	return d.Reshape(topic, own, 0)
}

// Reshape replaces a topic's own settings and gives it more partitions, in one change.
func (d *Draft) Reshape(topic *Topic, own settings.Values, more int) error {
	if err := d.checkShape(topic.Name, len(topic.Partitions)+more, own); err != nil {
		return err
	}
	if more == 0 && maps.Equal(own, topic.Settings) {
		return nil // tools that reconcile settings repeat them, and an idle broker writes nothing
	}
	s := step{record: recordOf(topic, own), newLogs: more, config: d.catalog.effect(topic.Name, own).Log}
	return d.add(s, topic.Name, usage{partitions: more, settingsBytes: sizeOf(own) - sizeOf(topic.Settings)})
}

func recordOf(topic *Topic, own settings.Values) record {
	logs := make([]storage.LogID, len(topic.Partitions))
	for i, partition := range topic.Partitions {
		logs[i] = partition.ID()
	}
	return record{topicPrefix + topic.Name, &state{ID: topic.ID, Logs: logs, Settings: own}}
}

// Delete removes a topic and its records.
func (d *Draft) Delete(topic *Topic) error {
	if topic.Internal {
		return protocol.Errorf(kerr.PolicyViolation,
			"The internal topic %s cannot be deleted. Delete groups or their offsets instead.", topic.Name)
	}
	return d.add(step{record: record{key: topicPrefix + topic.Name}, deleting: topic}, topic.Name, usage{})
}

// SetNodeSettings replaces this broker's dynamic settings. The catalog keeps values.
func (d *Draft) SetNodeSettings(values settings.Values) error {
	return d.setDynamic(nodeKey, d.catalog.Layers().Node, values)
}

// SetClusterSettings replaces the dynamic settings of every broker. The catalog keeps values.
func (d *Draft) SetClusterSettings(values settings.Values) error {
	return d.setDynamic(clusterKey, d.catalog.Layers().Cluster, values)
}

func (d *Draft) setDynamic(key string, before, after settings.Values) error {
	if err := checkValues(after); err != nil {
		return err
	}
	if err := settings.CheckDynamic(after); err != nil {
		return protocol.Errorf(kerr.InvalidRequest, "%v", err)
	}
	if maps.Equal(before, after) {
		return nil
	}
	return d.add(step{record: record{key, &state{Settings: after}}}, "", usage{})
}
