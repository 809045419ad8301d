package catalog

import "skerry/internal/base/memory"

// Usage returns what counts against the limits on topics and on each open table. It waits for no edit.
func (c *Catalog) Usage() []memory.Usage {
	var total usage
	for _, topic := range c.Topics() {
		total = total.plus(usageOf(topic))
	}
	scale := c.store.Scale()
	all := []memory.Usage{
		{Kind: memory.Topics, Held: total.topics, Limit: scale.Of(maxTopics)},
		{Kind: memory.Partitions, Held: total.partitions, Limit: scale.Of(maxPartitions)},
		{Kind: memory.TopicSettings, Held: total.settingsBytes, Limit: scale.Of(maxSettingsBytes)},
	}
	c.publishing.Lock()
	defer c.publishing.Unlock()
	for _, ofTable := range c.tableUsages {
		all = append(all, ofTable())
	}
	return all
}

func (t *Table[V]) usage() memory.Usage {
	return memory.Usage{Kind: memory.Kind(t.schema.Plural), Held: int(t.weight.Load()), Limit: t.schema.Limit}
}
