package settings

import (
	"strings"

	"skerry/internal/base/memory"
)

// CheckBatchSize refuses a topic's or a broker's largest batch if memory cannot meet it. A size that was
// already there before passes, so that it does not stand in the way of other changes.
func CheckBatchSize(before, after Values, limit memory.BatchLimit) error {
	for _, name := range [...]string{"max.message.bytes", "message.max.bytes"} {
		if value, set := after[name]; set && value != before[name] {
			return limit.Check(name, toInt(strings.TrimSpace(value)))
		}
	}
	return nil
}

// CheckBatchSize refuses the configuration file's largest batch if the memory limit has no room for it.
func (b *Broker) CheckBatchSize(limit memory.BatchLimit) error {
	return CheckBatchSize(nil, b.static, limit)
}
