package catalog

import "skerry/internal/settings"

// Configure replaces the configuration file's settings, for every topic that inherits from them.
func (c *Catalog) Configure(broker *settings.Broker) {
	c.turn <- struct{}{}
	defer func() { <-c.turn }()
	c.publishing.Lock()
	defer c.publishing.Unlock()
	defer c.version.Add(1)
	c.sorted.Store(nil)
	layers := c.Layers()
	layers.Broker = broker
	c.setLayers(layers)
	for _, topic := range c.unsorted() {
		c.publish(*topic)
	}
}
