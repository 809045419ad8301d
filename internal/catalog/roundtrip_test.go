package catalog

import (
	"maps"
	"math"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"skerry/internal/catalog/settings"
	"skerry/internal/catalog/topicname"
	"skerry/internal/testkit/fuzztest"
	"skerry/internal/testkit/memdisk"
)

func TestAcceptedSettingsAreReadBackEqual(t *testing.T) {
	type edit struct {
		topic, group                string
		ofTopic, ofGroup, ofCluster settings.Values
	}
	outcomes := map[string]bool{}
	fuzztest.EachSeed(t, 100, func(t *rapid.T) edit {
		text := func() string { return fuzztest.Text(t, math.MaxInt32) }
		return edit{
			topic: strings.Repeat("t",
				rapid.SampledFrom([]int{1, topicname.MaxLength, topicname.MaxLength + 1}).Draw(t, "name")),
			group: text(),
			ofTopic: settings.Values{
				"retention.bytes":                       strconv.FormatInt(fuzztest.Integer[int64](t), 10),
				"leader.replication.throttled.replicas": strings.Repeat(" ", len(text())),
			},
			ofGroup: settings.Values{
				"errors.deadletterqueue.topic.name": text(), "skerry.share.filter": "h=" + text(),
			},
			ofCluster: settings.Values{"errors.deadletterqueue.topic.name.prefix": text()},
		}
	}, func(t *testing.T, e edit) {
		w := open(t, memdisk.New(1), nil)
		topicErr := w.create(e.topic, 1, e.ofTopic)
		groupErr := w.edit(func(d *Draft) error { return d.SetGroupSettings(e.group, e.ofGroup) })
		clusterErr := w.edit(func(d *Draft) error { return d.SetClusterSettings(e.ofCluster) })

		w = open(t, w.disk.Reboot(), nil)
		expect := func(kind string, refusal error, got, sent settings.Values) {
			outcomes[kind+strconv.FormatBool(refusal == nil)] = true
			if refusal != nil {
				sent = nil
			}
			if !maps.Equal(got, sent) {
				t.Errorf("the %s's settings are %.40q, want %.40q", kind, got, sent)
			}
		}
		var ofTopic settings.Values
		if topic := w.Topic(e.topic); topic != nil {
			ofTopic = topic.Settings
		}
		expect("topic", topicErr, ofTopic, e.ofTopic)
		expect("group", groupErr, w.ConfiguredGroups()[e.group], e.ofGroup)
		expect("cluster", clusterErr, w.Layers().Cluster, e.ofCluster)
	})
	if len(outcomes) != 6 {
		t.Errorf("each kind should be both accepted and refused, and the outcomes are %v", outcomes)
	}
}
