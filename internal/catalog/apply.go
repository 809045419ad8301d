package catalog

import (
	"fmt"
	"strings"
	"time"

	"skerry/internal/catalog/settings"
	"skerry/internal/catalog/topicname"
	"skerry/storage"
)

// apply publishes durable records. Nothing else changes what lookups see, at start-up or later.
func (c *Catalog) apply(records []record) error {
	records, err := c.applyTables(records)
	if err != nil {
		return err
	}
	defer c.beginPublishing()()
	for _, r := range records {
		name, isTopic := strings.CutPrefix(r.key, topicPrefix)
		switch {
		case !isTopic:
			c.applySettings(r)
		case r.state == nil:
			c.applyDeletion(name)
		default:
			if err := c.applyTopic(name, r.state); err != nil {
				return err
			}
		}
	}
	return nil
}

// beginPublishing must be called before a change to what lookups see, and end after it.
func (c *Catalog) beginPublishing() (end func()) {
	c.publishing.Lock()
	c.sorted.Store(nil)
	return func() {
		c.version.Add(1)
		c.publishing.Unlock()
	}
}

func (c *Catalog) applyTopic(name string, s *state) error {
	topic := Topic{Name: name, ID: s.ID, Internal: topicname.IsInternal(name), Settings: s.Settings}
	topic.Partitions = make([]*storage.Log, len(s.Logs))
	for i, id := range s.Logs {
		if topic.Partitions[i] = c.store.Log(id); topic.Partitions[i] == nil {
			return fmt.Errorf("partition %d of topic %q is log %d, which the data directory does not have", i, name, id)
		}
	}
	c.usage = c.usage.minus(usageOf(c.Topic(name))).plus(usageOf(&topic))
	c.lookalike[topicname.CollisionKey(name)] = name
	c.publish(topic)
	return nil
}

func (c *Catalog) applyDeletion(name string) {
	topic := c.Topic(name)
	c.usage = c.usage.minus(usageOf(topic))
	delete(c.lookalike, topicname.CollisionKey(name))
	c.tellFollowers(name, nil)
	c.byName.Delete(name)
	c.byID.Delete(topic.ID)
}

func (c *Catalog) applySettings(r record) {
	layers := c.Layers()
	if r.key == nodeKey {
		layers.Node = r.state.Settings
	} else {
		layers.Cluster = r.state.Settings
	}
	c.setLayers(layers)
}

// Configure replaces the configuration file's settings.
func (c *Catalog) Configure(broker *settings.Broker) {
	c.editing <- struct{}{}
	defer func() { <-c.editing }()
	defer c.beginPublishing()()
	layers := c.Layers()
	layers.Broker = broker
	c.setLayers(layers)
}

// setLayers puts the broker's settings into effect, for every topic that inherits from them.
func (c *Catalog) setLayers(layers settings.Layers) {
	c.layers.Store(&layers)
	c.inherited = layers.Resolve(nil)
	for _, topic := range c.unsorted() {
		c.publish(*topic)
	}
}

// publish puts a topic's settings into effect and lets lookups find it.
func (c *Catalog) publish(topic Topic) {
	effect := c.effect(topic.Name, topic.Settings)
	topic.Rules, topic.Log, topic.Async = effect.Rules, effect.Log, effect.Log.Async
	topic.TakesDeadLetters = effect.TakesDeadLetters
	c.tellFollowers(topic.Name, &topic)
	for _, partition := range topic.Partitions {
		partition.SetName(topic.Name)
		partition.Configure(topic.Log)
	}
	c.byID.Store(topic.ID, &topic) // first, so that an id learnt by name is never unknown
	c.byName.Store(topic.Name, &topic)
}

func (c *Catalog) effect(name string, own settings.Values) settings.Effect {
	effect := c.inherited
	if len(own) > 0 {
		effect = c.Layers().Resolve(own)
	}
	if topicname.IsInternal(name) {
		effect.Log.Internal, effect.Log.Compact, effect.Log.LocalOnly = true, true, false
	}
	// Each group that moves to the disk leaves a tombstone for each of its offsets, and start-up reads them all.
	if _, chosen := own["delete.retention.ms"]; name == topicname.Offsets && !chosen {
		effect.Log.DeleteRetentionMillis = min(effect.Log.DeleteRetentionMillis, time.Hour.Milliseconds())
	}
	return effect
}
