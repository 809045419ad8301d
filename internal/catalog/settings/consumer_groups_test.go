package settings

import (
	"strings"
	"testing"
)

func TestConsumerGroupSettingsAreChecked(t *testing.T) {
	for _, c := range [][3]string{
		{
			"heartbeat.interval.ms", "1s",
			"is 1000, outside its bounds of 5000 to 15000: change group.consumer.min.heartbeat.interval.ms or",
		},
		{
			"session.timeout.ms", "2m",
			"is 120000, outside its bounds of 45000 to 60000: " +
				"change group.consumer.min.session.timeout.ms or group.consumer.max.",
		},
		{"assignors", "range,sticky", "sticky"},
		{"assignors", "", "uniform, range"},
		{"migration.policy", "both", "bidirectional"},
	} {
		_, err := ParseBroker(map[string]string{consumerPrefix + c[0]: c[1]})
		if err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%s = %q: got %v, want an error with %q", c[0], c[1], err, c[2])
		}
	}
	b, err := ParseBroker(map[string]string{
		consumerPrefix + "migration.policy": "UPGRADE", consumerPrefix + "assignors": "range, uniform",
	})
	if err != nil || !b.Consumer.Upgrade || b.Consumer.Downgrade || b.Consumer.Assignors[0] != "range" {
		t.Errorf("got %+v, %v", b, err)
	}
}
