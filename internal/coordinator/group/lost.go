package group

import (
	"skerry/internal/base/clip"
	"skerry/internal/coordinator/offsets"
)

// OnLost has report called when a group's offset moves past records that have been deleted. Until then its lag
// shows the loss, and afterwards nothing would. An offset passes a record once, so each is reported once.
func (c *Coordinator) OnLost(report func(group, topic string, records int64)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.state.offsets.OnAdvance = func(key offsets.Key, from, to int64) {
		log := c.topics.Topic(key.Topic).Partition(key.Partition)
		if log == nil {
			return
		}
		if to = min(to, log.Bounds().Start); to > from {
			c.shell.Warn("a group has passed records that were deleted before it had committed them",
				"group", clip.Text(key.Group), "topic", key.Topic, "partition", key.Partition,
				"first_offset", from, "last_offset", to-1)
			report(key.Group, key.Topic, to-from)
		}
	}
}
