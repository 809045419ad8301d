package kafka

import "skerry/internal/base/memory"

func (b *Broker) noteMade(c *Client, kind memory.Kind, name string) {
	b.NoteCreated(&c.Caller, kind, name)
}

// watchGroup returns a function that credits the client with a group, if that has come to be meanwhile.
func (b *Broker) watchGroup(c *Client, kind memory.Kind, exists func(id string) bool, id string) (done func()) {
	if exists(id) {
		return func() {}
	}
	return func() {
		if exists(id) {
			b.noteMade(c, kind, id)
		}
	}
}
