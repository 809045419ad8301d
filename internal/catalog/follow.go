package catalog

// A follower is called with a topic's new state, or with nil if the topic has been deleted.
type follower func(name string, topic *Topic)

// Follow calls tell for every topic, and then for each change before lookups see it, until stop is called. Calls of
// tell do not overlap, and must not use Edit or Topics.
func (c *Catalog) Follow(tell func(name string, topic *Topic)) (stop func()) {
	c.publishing.Lock()
	defer c.publishing.Unlock()
	for _, topic := range c.unsorted() {
		tell(topic.Name, topic)
	}
	f := new(follower(tell))
	c.followers[f] = struct{}{}
	return func() {
		c.publishing.Lock()
		defer c.publishing.Unlock()
		delete(c.followers, f)
	}
}

func (c *Catalog) tellFollowers(name string, topic *Topic) {
	for tell := range c.followers {
		(*tell)(name, topic)
	}
}
