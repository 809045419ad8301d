package scenario

import (
	"context"
	"encoding/csv"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"skerry/bench/internal/load"
	"skerry/bench/internal/report"
	"skerry/internal/testkit/launch"
)

const (
	clientPartitions       = 16
	clientRecordsPerSecond = 1e6 // of the run's duration
)

func (b *bench) realClients(ctx context.Context) error {
	runLoad := func(t *trial) error { return t.runClients(ctx) }
	if b.broker(report.Kafka) != nil { // alone, because even a brief trial starts two JVMs
		if err := b.runTrial(ctx, &trial{contender: report.Kafka, scale: 1}, runLoad); err != nil {
			return err
		}
	}
	return b.runTrials(ctx, b.selected(withoutFsync...), noWarmUp, runLoad)
}

func (t *trial) runClients(ctx context.Context) error {
	topic, err := t.newTopic(ctx, t.broker, t.contender, clientPartitions)
	if err != nil {
		return err
	}
	records := int64(t.Duration.Seconds() * clientRecordsPerSecond)
	if err := t.runProducer(ctx, topic, records); err != nil {
		return err
	}
	return t.runConsumer(ctx, topic, records)
}

func (t *trial) runProducer(ctx context.Context, topic load.Topic, records int64) error {
	output, err := t.runTool(ctx, report.ClientsProduce, "ProducerPerformance", topic, records,
		"--record-size", "100", "--throughput", "-1", "--command-property", "acks=all")
	if err != nil {
		return err
	}
	rate, err := producerRate(output, records)
	if err != nil {
		return err
	}
	t.record(report.ClientsProduce, rate)
	ends, err := topic.EndOffsets(ctx)
	var stored int64
	for _, end := range ends {
		stored += end
	}
	if err == nil && stored != records {
		return fmt.Errorf("%d records were acknowledged, but the topic holds %d", records, stored)
	}
	return err
}

func (t *trial) runConsumer(ctx context.Context, topic load.Topic, records int64) error {
	output, err := t.runTool(ctx, report.ClientsConsume, "ConsumerPerformance", topic, records,
		"--group", topic.Name, "--timeout", "60000")
	if err != nil {
		return err
	}
	rate, err := consumerRate(output, records)
	if err == nil {
		t.record(report.ClientsConsume, rate)
	}
	return err
}

// runTool runs one of Kafka's tools with the JVM flags of its shell script.
func (t *trial) runTool(
	ctx context.Context, f report.Figure, class string, topic load.Topic, records int64, args ...string,
) (string, error) {
	classPath, err := launch.KafkaClassPath(ctx)
	if err != nil {
		return "", err
	}
	cmd := launch.Command(ctx, launch.JDKTool("java"), slices.Concat([]string{
		"-Xmx512M", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20", "-XX:InitiatingHeapOccupancyPercent=35",
		"-XX:MaxInlineLevel=15",
		"-cp", classPath, "org.apache.kafka.tools." + class,
		"--bootstrap-server", topic.Addr, "--topic", topic.Name, "--num-records", strconv.FormatInt(records, 10),
	}, args)...)
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if _, err := t.measure(ctx, f+".rate", 2*t.Duration, cmd.Run); err != nil {
		return "", fmt.Errorf("%s: %w\n%s%s", class, err, &stdout, &stderr)
	}
	return stdout.String(), nil
}

// Only the closing line has percentiles.
var producerSummary = regexp.MustCompile(`(?m)^(\d+) records sent, ([\d.]+) records/sec.* 99th`)

func producerRate(output string, records int64) (float64, error) {
	match := producerSummary.FindStringSubmatch(output)
	if match == nil || match[1] != strconv.FormatInt(records, 10) {
		return 0, fmt.Errorf("ProducerPerformance did not send %d records:\n%s", records, output)
	}
	return strconv.ParseFloat(match[2], 64)
}

// consumerRate leaves out the time to join the group.
func consumerRate(output string, records int64) (float64, error) {
	reader := csv.NewReader(strings.NewReader(output))
	reader.TrimLeadingSpace = true
	fields := map[string]string{}
	if table, err := reader.ReadAll(); err == nil && len(table) == 2 {
		for i, name := range table[0] {
			fields[name] = table[1][i]
		}
	}
	if fields["data.consumed.in.nMsg"] != strconv.FormatInt(records, 10) {
		return 0, fmt.Errorf("ConsumerPerformance did not read %d records:\n%s", records, output)
	}
	return strconv.ParseFloat(fields["fetch.nMsg.sec"], 64)
}
