package share

// logDiscards says what was lost with one group's old queues. Kafka's responses have no place for that, and the topic
// may no longer have the records. The log's rate is not limited here, since that could hide a loss.
func (reg *registry) logDiscards(replaced []replacement) {
	var group string
	var delayed, dead int64
	for _, r := range replaced {
		if q := r.old; q != nil {
			q.mu.LockDuringWrite()
			group, delayed, dead = q.group, delayed+q.index.Len(), dead+q.window.Count().Dead
			q.mu.Unlock()
		}
	}
	if delayed+dead > 0 {
		reg.log.Warn("a reset or a deletion discarded records that a share group held",
			"group", group, "delayed", delayed, "dead_letters", dead)
	}
}
