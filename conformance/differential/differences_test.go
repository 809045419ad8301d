//go:build conformance

package differential

import (
	"errors"
	"fmt"
	"regexp"
)

// difference excuses the mismatches that match all of its patterns. An empty pattern matches anything.
type difference struct {
	// name begins the row in docs/reference/compatibility.md that gives the reason.
	name                      string
	step, path, kafka, skerry string
}

var differences = []difference{
	{name: "Messages", path: `\.(ErrorMessage|Documentation)$`, kafka: `^".+"$`, skerry: `^".+"$`},
	{name: "Messages", path: `^Produce.*\.ErrorMessage$`, kafka: `^null$`, skerry: `^".+"$`},
	{name: "Messages", path: `\.ErrorMessage$`, kafka: `^null$`, skerry: `^"(Cluster|Group) authorization failed\."$`},
	{name: "Messages", path: `^Share.*\.ErrorMessage$`, kafka: `^null$`, skerry: `^".+"$`},

	{name: "Share assignment", path: `^ShareGroup(Heartbeat|Describe).*Epoch$`, kafka: `^[1-9]`, skerry: `^[1-9]`},
	{
		name: "Share assignment", step: `^join$`, path: `^ShareGroupHeartbeat\.Assignment\.TopicPartitions\[[^]]*\]$`,
		kafka: absent,
	},
	{name: "Share offsets", step: `^offsets( at the end)?$`, path: `^DescribeShareGroupOffsets.*\.StartOffset$`},
	{name: "Other resources", path: `\.Configs\[(streams\..*|consumer\.assignor\.offload\.enable)\]$`, skerry: absent},

	{name: "Fewer APIs", path: `^ApiVersions\.(ApiKeys|SupportedFeatures|FinalizedFeatures)\[[^]]*\]$`, skerry: absent},
	{name: "Fewer APIs", path: `^ApiVersions\.FinalizedFeaturesEpoch$`, skerry: `^0$`},
	{name: "Absent features", step: `^streams`, path: `^StreamsGroup.*\.ErrorCode$`, skerry: `^35$`},
	{name: "Absent features", step: `^streams`, path: `^StreamsGroup.*\.ErrorMessage$`},
	{name: "Older versions", path: `^ApiVersions\.ApiKeys.*\.MinVersion$`, skerry: `^0$`},

	{name: "Malformed input", step: `^unreadable|^UNKNOWN`, path: `\.ErrorCode$`, kafka: `^-1$`, skerry: `^(42|87)$`},
	{name: "Malformed input", step: `^unreadable|^UNKNOWN`, path: `\.ErrorMessage$|\.ErrorRecords|\.LogStartOffset$`},
	{
		name: "Malformed input", step: `^(empty|cut short|two batches|magic 1.*)$`, path: `^Produce.*\.LogStartOffset$`,
		kafka: `^-1$`,
	},
	{name: "Stricter batches", step: `^Kafka stores it: (wrong offset|part of)`},
	{name: "First sequence", step: `^Kafka stores it: first batch`},
	{name: "Whole batches", path: `\.RecordBatches\.Partial$`, skerry: `false`},
	{name: "Whole batches", step: `^room for part`, path: `\.AbortedTransactions$`, kafka: `null`, skerry: `\[\]`},
	{
		name: "Repeated partitions", step: `^a partition twice$`, path: `^(Produce|Fetch|ListOffsets).*\[again\]$`,
		kafka: absent,
	},
	{
		name: "Repeated partitions", step: `^after a partition twice$`, path: `^ListOffsets.*\.Offset$`, kafka: `^4$`,
		skerry: `^5$`,
	},
	{
		name: "Transactions", step: `^after an operator's abort$`,
		path: `\.ProducerEpoch$|^DescribeTransactions.*\.(State|Topics\[t\])$`,
	},
	{name: "Access control and quotas", step: `^on purpose: `},
	{
		name: "Access control and quotas", step: ` idle group as (tenant|without_READ_TOPIC|only_READ_GROUP)$`,
		path: `^AlterShareGroupOffsets\.Topics\[\w+\]\.TopicID$`, skerry: `^no id$`,
	},
	{name: "Rewritten batches", step: `^(recompressed|compacted)`, path: `\.Header\.(Length|Records|FirstTimestamp)$`},

	{name: "Settings", path: `\.Configs\[skerry\.[^]]*\]$`, kafka: absent},
	{
		name: "Settings", step: `^what the box is$`,
		path: `\[(listener.*|advertised\.listeners|sasl\..*)\].*\.(Value|ReadOnly|ConfigSynonyms\[1\])$`,
	},
	{name: "Settings", step: `^what the box is$`, path: `\[sasl\.enabled\.mechanisms\].*\.Source$`, skerry: `^4$`},
	{name: "Other resources", step: `^other resource`, path: `\.Configs\[[^]]*\]$`, skerry: absent},
	{name: "Other resources", path: `^ListConfigResources\.ConfigResources\[8 1\]$`, skerry: absent},
	{name: "`min.insync.replicas`", path: `\.Configs\[min\.insync\.replicas\].*\.Source$`, kafka: `^3$`, skerry: `^5$`},
	{
		name:   "`min.insync.replicas`",
		path:   `\.Configs\[min\.insync\.replicas\]\.ConfigSynonyms\[1\]$|\[4\]\.Configs\[min\.insync\.replicas\]$`,
		skerry: absent,
	},
	{name: "Internal logs", path: `^DescribeLogDirs.*\[__\w+\].*\.Size$`},
	{
		name: "Internal logs", path: `^DescribeQuorum.*\.(LogEndOffset|HighWatermark|LeaderEpoch|Listeners\[\w+\])$`,
		step: `^the metadata log$`,
	},
}

var excused = map[difference]bool{}

func deliberate(m mismatch) bool {
	for _, d := range differences {
		if matches(d.path, m.path) && matches(d.step, m.step) && matches(d.kafka, m.kafka) &&
			matches(d.skerry, m.skerry) {
			excused[d] = true
			return true
		}
	}
	return false
}

var patterns = map[string]*regexp.Regexp{}

func matches(pattern, s string) bool {
	if patterns[pattern] == nil {
		patterns[pattern] = regexp.MustCompile(pattern)
	}
	return patterns[pattern].MatchString(s)
}

func staleDifferences() (err error) {
	for _, d := range differences {
		if !excused[d] {
			err = errors.Join(err, fmt.Errorf("the difference %+v no longer shows", d))
		}
	}
	return err
}
