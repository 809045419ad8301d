package catalog

// A follower is told of a topic as it now is, or with nil that it has been deleted.
type follower func(name string, topic *Topic)

// Follow tells of every topic, and then of each change before lookups see it,
// until stop is called. Calls do not overlap, and must not use Edit or Topics.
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
