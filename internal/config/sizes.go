package config

import (
	"errors"
	"fmt"

	"skerry/internal/base/memory"
	"skerry/internal/catalog/settings"
)

// CheckSizes refuses batch sizes that memory_limit cannot meet. A broker starts even if this fails.
func (c *Config) CheckSizes() (failures error) {
	limit := memory.Divide(c.MemoryLimit).Scale.LargestBatch()
	if err := c.Kafka.CheckBatchSize(limit); err != nil {
		failures = fmt.Errorf("[kafka]: %w", err)
	}
	for _, topic := range c.Topics {
		if err := settings.CheckBatchSize(nil, topic.Settings, limit); err != nil {
			failures = errors.Join(failures, fmt.Errorf("[[topic]] %s: %w", topic.Name, err))
		}
	}
	return failures
}
