//go:build conformance

package conformance

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"skerry/internal/testkit/launch"
)

// toolCommand prepares one of Kafka's tools against b. Arguments are split at spaces.
func toolCommand(t *testing.T, b *launch.Broker, class, args string) *exec.Cmd {
	t.Helper()
	_, err := launch.KafkaClassPath(t.Context()) // a first download is not a step of the test
	check(t, err)
	cmd, err := launch.KafkaTool(stepContext(t), class,
		strings.Fields(strings.Replace(args, "@", "--bootstrap-server "+b.Addr, 1))...)
	check(t, err)
	return cmd
}

// tool runs one of Kafka's tools, with @ standing for the broker's address,
// and checks its output against each pattern.
func tool(t *testing.T, b *launch.Broker, class, args string, patterns ...string) {
	t.Helper()
	wantMatch(t, output(t, toolCommand(t, b, class, args)), patterns...)
}

// wantMatch checks text against regular expressions, in which a space stands
// for any run of white space, and ^ and $ apply to lines.
func wantMatch(t *testing.T, text string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + strings.ReplaceAll(pattern, " ", `\s+`)).MatchString(text) {
			t.Errorf("no match for %q in:\n%s", pattern, lastPart([]byte(text)))
		}
	}
}

func TestKafkaTools(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	for name, test := range map[string]func(*testing.T, *launch.Broker){
		"topics": topicTool, "configs": configTool, "console": consoleTools,
		"groups": groupTool, "offsets": offsetTools, "cluster": clusterTools, "transactions": transactionTool,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, b)
		})
	}
}

func topicTool(t *testing.T, b *launch.Broker) {
	tool(t, b, "TopicCommand", "@ --create --topic orders --partitions 2 --config cleanup.policy=compact",
		`Created topic orders`)
	tool(t, b, "TopicCommand", "@ --alter --topic orders --partitions 3")
	tool(t, b, "TopicCommand", "@ --list", `^orders$`)
	tool(t, b, "TopicCommand", "@ --describe --topic orders",
		`TopicId: \S{22} PartitionCount: 3 ReplicationFactor: 1 Configs: \S*cleanup.policy=compact`,
		`Partition: 2 Leader: 1 Replicas: 1 Isr: 1`)
	tool(t, b, "TopicCommand", "@ --delete --topic orders")

	refusal, err := toolCommand(t, b, "TopicCommand", "@ --create --topic triple --replication-factor 3").
		CombinedOutput()
	wantMatch(t, fmt.Sprintf("%v\n%s", err, refusal), `exit status 1`, `InvalidReplicationFactorException`)
	wantDeleted(t, b, "orders")
}

func configTool(t *testing.T, b *launch.Broker) {
	createTopic(t, b, "tuned", 1, map[string]*string{"segment.ms": new("3600000")})
	tool(t, b, "ConfigCommand",
		"@ --topic tuned --alter --add-config retention.ms=1000,cleanup.policy=[compact,delete] --delete-config "+
			"segment.ms",
		`Completed updating config for topic tuned`)
	tool(t, b, "ConfigCommand", "@ --topic tuned --describe --all",
		`^ retention.ms=1000 sensitive=false synonyms=\{DYNAMIC_TOPIC_CONFIG:retention.ms=1000`,
		`^ cleanup.policy=compact,delete `, `^ segment.ms=604800000 `)
	tool(t, b, "ConfigCommand", "@ --entity-type topics --describe",
		`Dynamic configs for topic tuned are:( \S+=.*){2}$`)
	tool(t, b, "ConfigCommand", "@ --broker 1 --describe --all", `^ num.partitions=1 `,
		`^ listeners=PLAINTEXT://`+b.Addr, `^ advertised.listeners=PLAINTEXT://`+b.Addr, `^ log.dirs=`+b.DataDir+` `)
}

func consoleTools(t *testing.T, b *launch.Broker) {
	const lines = "a\tone\nb\ttwo\nc\tthree\n"
	producer := toolCommand(t, b, "ConsoleProducer", "@ --topic typed --reader-property parse.key=true")
	producer.Stdin = strings.NewReader(lines)
	output(t, producer)
	consumer := toolCommand(t, b, "consumer.ConsoleConsumer",
		"@ --topic typed --group console --from-beginning --max-messages 3 "+
			"--command-property auto.commit.interval.ms=3600000 --formatter-property print.key=true")
	wantMatch(t, output(t, consumer), "^"+lines+`\z`)

	// Lag monitors read commits in Kafka's own record format.
	monitor := toolCommand(t, b, "consumer.ConsoleConsumer", "@ --topic __consumer_offsets --from-beginning "+
		"--formatter org.apache.kafka.tools.consumer.OffsetsMessageFormatter")
	stdout, err := monitor.StdoutPipe()
	check(t, err)
	check(t, monitor.Start())
	t.Cleanup(func() { _ = monitor.Wait() }) // the end of the test's context kills it
	for commits := json.NewDecoder(stdout); ; {
		var commit json.RawMessage
		check(t, commits.Decode(&commit))
		if bytes.Contains(commit, []byte(`"group":"console"`)) {
			wantMatch(t, string(commit), `"topic":"typed","partition":0.*"offset":3\b`)
			return
		}
	}
}

// tenMinutes creates a topic with ten records, a minute apart, and returns the first one's time.
func tenMinutes(t *testing.T, b *launch.Broker, topic string) time.Time {
	createTopic(t, b, topic, 1, nil)
	client, start := newClient(t, b), time.Now().Add(-time.Hour)
	for n := range 10 {
		produce(t, client, &kgo.Record{
			Topic: topic, Value: []byte("tick"), Timestamp: start.Add(time.Duration(n) * time.Minute),
		})
	}
	return start
}

func groupTool(t *testing.T, b *launch.Broker) {
	const class = "consumer.group.ConsumerGroupCommand"
	start := tenMinutes(t, b, "ticks")
	member := newClient(t, b, kgo.ConsumeTopics("ticks"), kgo.ConsumerGroup("clock"), kgo.DisableAutoCommit(),
		kgo.ClientID("watcher"))
	check(t, member.CommitRecords(stepContext(t), poll(t, member, 4)...))
	tool(t, b, class, "@ --list --state", `^clock Stable`)
	tool(t, b, class, "@ --describe --group clock", `^clock ticks 0 4 10 6 watcher-\S+ /127.0.0.1 watcher`)
	member.Close()

	const reset = "@ --group clock --topic ticks --reset-offsets --execute "
	tool(t, b, class, reset+"--to-earliest", `^clock ticks 0 0\b`)
	tool(t, b, class, reset+"--to-datetime "+start.Add(390*time.Second).UTC().Format("2006-01-02T15:04:05.000"),
		`^clock ticks 0 7\b`)
	tool(t, b, class, reset+"--shift-by -2", `^clock ticks 0 5\b`)
	tool(t, b, class, "@ --describe --group clock", `^clock ticks 0 5 10 5 - - -`)
	tool(t, b, class, "@ --delete --group clock", `was successful`)
	wantDeleted(t, b, "clock")
}

func offsetTools(t *testing.T, b *launch.Broker) {
	start := tenMinutes(t, b, "history")
	plan := filepath.Join(t.TempDir(), "plan.json")
	check(t, os.WriteFile(plan,
		[]byte(`{"version": 1, "partitions": [{"topic": "history", "partition": 0, "offset": 3}]}`), 0o600))
	tool(t, b, "DeleteRecordsCommand", "@ --offset-json-file "+plan, `history-0 low_watermark: 3`)
	for at, offset := range map[string]string{
		"earliest": "3", "latest": "10", "max-timestamp": "9",
		strconv.FormatInt(start.Add(270*time.Second).UnixMilli(), 10): "5",
	} {
		tool(t, b, "GetOffsetShell", "@ --topic history --time "+at, `^history:0:`+offset+`$`)
	}
	tool(t, b, "LogDirsCommand", "@ --describe --topic-list history",
		`"partition":"history-0","size":[1-9]\d*,"offsetLag":0`, `"error":null`)
	tool(t, b, "TransactionsCommand", "@ describe-producers --topic history --partition 0",
		`LastSequence.* \d+ 0 -1 9 `)
}

func clusterTools(t *testing.T, b *launch.Broker) {
	metadata, err := newAdmin(t, b).BrokerMetadata(stepContext(t))
	check(t, err)
	tool(t, b, "ClusterTool", "cluster-id @", `^Cluster ID: `+metadata.Cluster+`$`)
	tool(t, b, "BrokerApiVersionsCommand", "@", `Produce\(0\): 0 to 13 `, `Fetch\(1\): 4 to 18 `)
	tool(t, b, "FeatureCommand", "@ describe", `^Feature: metadata.version .* FinalizedVersionLevel: 4\.4-IV2 `)
	tool(t, b, "MetadataQuorumCommand", "@ describe --status", `^LeaderId: 1$`)
}

func TestDumpLogSegmentsReadsSealedSegments(t *testing.T) {
	t.Parallel()
	b := startSkerry(t, "")
	createTopic(t, b, "dumped", 1, map[string]*string{"segment.bytes": new("1048576")})
	var want []string
	var producers []*kgo.Client
	for _, codec := range codecs {
		producers = append(producers, newClient(t, b, kgo.ProducerBatchCompression(codec.franz)))
	}
	for n := range 500 {
		value := fmt.Sprintf("%x", noise(uint64(n), 5000))
		produce(t, producers[n%len(producers)], &kgo.Record{Topic: "dumped", Value: []byte(value)})
		want = append(want, fmt.Sprint(n, " ", value))
	}
	check(t, b.Stop())

	// Only the topic's log has rolled, so it has the most segments.
	logs, _ := filepath.Glob(filepath.Join(b.DataDir, "logs", "*"))
	var segments []string
	for _, log := range logs {
		if files, _ := filepath.Glob(filepath.Join(log, "*.log")); len(files) > len(segments) {
			segments = files
		}
	}
	if len(segments) < 3 {
		t.Fatalf("want at least three segments, got %v", segments)
	}
	// The last segment is not sealed. Its name starts with its first offset.
	var sealedRecords int
	_, err := fmt.Sscanf(filepath.Base(segments[len(segments)-1]), "%d.", &sealedRecords)
	check(t, err)
	segments = segments[:len(segments)-1]
	dump := output(t, toolCommand(t, b, "DumpLogSegments", "--print-data-log --files "+strings.Join(segments, ",")))
	var got []string
	for _, record := range regexp.MustCompile(`(?m)^\| offset: (\d+) .* payload: (\w+)$`).
		FindAllStringSubmatch(dump, -1) {
		got = append(got, record[1]+" "+record[2])
	}
	wantText(t, "the records in the dump", strings.Join(got, "\n"), []byte(strings.Join(want[:sealedRecords], "\n")))
	if complaint := regexp.MustCompile(`isvalid: false|Found \d+ invalid bytes.*`).FindString(dump); complaint != "" {
		t.Errorf("DumpLogSegments says %q", complaint)
	}
}
