package server_test

import (
	"fmt"
	"strings"
	"testing"
)

// The new topics are within the limit on partitions, and so is the growth of the old one, but not both.
func TestAReloadThatCannotAddItsPartitionsChangesNothing(t *testing.T) {
	o := newSiteOperator(t, "[[topic]]\nname = 'old'\nretention.ms = '30d'\n")
	text := "[[topic]]\nname = 'old'\npartitions = 10000\nretention.ms = '1h'\n"
	for i := range 5 {
		text += fmt.Sprintf("[[topic]]\nname = 'new%d'\npartitions = 9000\n", i)
	}
	o.edit(text)
	if err := o.broker.Reload(); err == nil || !strings.Contains(err.Error(), "would pass its limit") {
		t.Errorf("the reload: %v", err)
	}
	o.expectEqual("topics", o.partitionCounts(), map[string]int{"old": 1})
	o.expectEqual("retention", o.setting("old", "retention.ms"), "2592000000 DYNAMIC_TOPIC_CONFIG")
}
