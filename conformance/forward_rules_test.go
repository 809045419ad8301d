//go:build conformance

package conformance

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"skerry/internal/health"
	"skerry/internal/testkit/launch"
)

func TestForwardingMeetsKafkasOwnRules(t *testing.T) {
	skipOnKafka(t)
	t.Parallel()
	kafka := launchKafka(t, launch.KafkaOptions{Properties: map[string]string{
		"transaction.state.log.num.partitions": "1", "auto.create.topics.enable": "false",
	}})
	siteConfig := func(site string) string {
		return fmt.Sprintf("site = %q\n[[forward]]\nbrokers = [%q]\npattern = \".*\"\nlinger = \"20ms\"\n",
			site, kafka.Addr)
	}
	arrived := func(t *testing.T, topic string, count int) []*kgo.Record {
		return poll(t, newClient(t, kafka, kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted())),
			count)
	}

	t.Run("two boxes from one image", func(t *testing.T) {
		config := siteConfig("twin") + "[[topic]]\nname = \"events\"\n"
		golden := launchSkerry(t, launch.SkerryOptions{Config: config})
		check(t, golden.Stop())
		var boxes []*launch.Broker
		for name, count := range []int{200, 150} {
			dir := filepath.Join(t.TempDir(), "data")
			check(t, os.CopyFS(dir, os.DirFS(golden.DataDir)))
			box := launchSkerry(t, launch.SkerryOptions{Config: config, Args: []string{"--data-dir", dir}})
			records := make([]*kgo.Record, count)
			for i := range records {
				records[i] = &kgo.Record{Topic: "events", Value: fmt.Append(nil, name, i)}
			}
			produce(t, newClient(t, box), records...)
			boxes = append(boxes, box)
		}
		values := map[string]bool{}
		for _, r := range arrived(t, "twin.events", 350) {
			values[string(r.Value)] = true
		}
		wantEqual(t, "different records upstream", len(values), 350)
		for _, box := range boxes {
			awaitFinding(t, box, "forward-shared-name")
		}
	})

	t.Run("old and early records", func(t *testing.T) {
		createTopic(t, kafka, "dates.theirs", 1, nil)
		box := startSkerry(t, siteConfig("dates"))
		const month = 30 * 24 * time.Hour
		long := new(strconv.FormatInt(month.Milliseconds(), 10))
		early := time.Now().Add(2 * time.Hour).Truncate(time.Millisecond)
		for _, topic := range []string{"ours", "theirs"} {
			createTopic(t, box, topic, 1,
				map[string]*string{"retention.ms": long, "message.timestamp.after.max.ms": long})
			produce(t, newClient(t, box), &kgo.Record{Topic: topic, Timestamp: early})
		}
		wantEqual(t, "the time in a topic that we made", arrived(t, "dates.ours", 1)[0].Timestamp.UnixMilli(),
			early.UnixMilli())
		wantEqual(t, "the first header in their topic", fmt.Sprintf("%s", arrived(t, "dates.theirs", 1)[0].Headers[0]),
			fmt.Sprintf("{skerry-timestamp %d}", early.UnixMilli()))
		described, err := newAdmin(t, kafka).DescribeTopicConfigs(t.Context(), "dates.ours")
		check(t, err)
		settings := map[string]string{}
		for _, c := range described[0].Configs {
			settings[c.Key] = c.MaybeValue()
		}
		wantEqual(t, "the retention of a topic that we made", settings["retention.ms"], *long)
		awaitFinding(t, box, "forward-retention")
	})

	t.Run("a topic that is deleted, and one that loses its tail", func(t *testing.T) {
		box := launchSkerry(t, launch.SkerryOptions{Config: siteConfig("loss")})
		createTopic(t, box, "events", 1, nil)
		var sent []string
		send := func(values ...string) {
			for _, value := range values {
				produce(t, newClient(t, box), &kgo.Record{Topic: "events", Value: []byte(value)})
			}
			sent = append(sent, values...)
			var got []string
			for _, r := range arrived(t, "loss.events", len(sent)) {
				got = append(got, string(r.Value))
			}
			wantEqual(t, "the records upstream", got, sent)
		}
		send("a", "b")
		_, err := newAdmin(t, kafka).DeleteTopic(t.Context(), "loss.events")
		check(t, err)
		check(t, box.Stop())
		check(t, box.Restart(t.Context()))
		awaitFinding(t, box, "forward-topic-replaced")
		send("c")

		segment := filepath.Join(kafka.DataDir, "loss.events-0", "00000000000000000000.log")
		early, err := os.Stat(segment)
		check(t, err)
		send("d", "e")
		kafka.Kill()
		check(t, os.Truncate(segment, early.Size()))
		check(t, kafka.Restart(t.Context()))
		send("f")
		awaitFinding(t, box, "forward-tail-lost")

		// Another producer takes the lost offsets, so only the leader epoch shows the loss.
		early, err = os.Stat(segment)
		check(t, err)
		send("g", "h")
		check(t, box.Stop())
		kafka.Kill()
		check(t, os.Truncate(segment, early.Size()))
		check(t, kafka.Restart(t.Context()))
		others, client := slices.Repeat([]string{"other"}, 8), newClient(t, kafka)
		for _, value := range others {
			produce(t, client, &kgo.Record{Topic: "loss.events", Value: []byte(value)})
		}
		sent = slices.Insert(sent, len(sent)-2, others...)
		check(t, box.Restart(t.Context()))
		send("i")
	})
}

// Each box loses another part of its tail in one crash of Kafka, after the coordinator has completed every transaction.
func TestForwardingSurvivesALostCommitMarker(t *testing.T) {
	skipOnKafka(t)
	t.Parallel()
	kafka := launchKafka(t,
		launch.KafkaOptions{Properties: map[string]string{"transaction.state.log.num.partitions": "1"}})
	cases := []struct {
		site        string
		lostBatches int // The log ends with d, a marker, e and a marker.
		stopped     bool
		box         *launch.Broker
	}{
		{site: "marker", lostBatches: 1}, {site: "marker-stopped", lostBatches: 1, stopped: true},
		{site: "both", lostBatches: 3}, {site: "both-stopped", lostBatches: 3, stopped: true},
	}
	send := func(site string, box *launch.Broker, want ...string) {
		produce(t, newClient(t, box), &kgo.Record{Topic: "events", Value: []byte(want[len(want)-1])})
		client := newClient(t, kafka, kgo.ConsumeTopics(site+".events"), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
		defer client.Close()
		var got []string
		for _, r := range poll(t, client, len(want)) {
			got = append(got, string(r.Value))
		}
		wantEqual(t, "the records of "+site, got, want)
	}
	for i, c := range cases {
		createTopic(t, kafka, c.site+".events", 1, nil)
		config := fmt.Sprintf("site = %q\n[[forward]]\nbrokers = [%q]\npattern = \".*\"\nlinger = \"20ms\"\n",
			c.site, kafka.Addr)
		box := launchSkerry(t, launch.SkerryOptions{Config: config})
		cases[i].box = box
		createTopic(t, box, "events", 1, nil)
		send(c.site, box, "c")
		send(c.site, box, "c", "d")
		send(c.site, box, "c", "d", "e")
		if c.stopped {
			check(t, box.Stop())
		}
	}
	admin := newAdmin(t, kafka)
	eventually(t, func() error {
		open, err := admin.ListTransactions(t.Context(), nil, []string{"Ongoing", "PrepareCommit"})
		if len(open) > 0 {
			return fmt.Errorf("these transactions are not complete: %v", open)
		}
		return err
	})
	kafka.Kill()
	for _, c := range cases {
		dropLastBatches(t, filepath.Join(kafka.DataDir, c.site+".events-0", "00000000000000000000.log"), c.lostBatches)
	}
	check(t, kafka.Restart(t.Context()))
	for _, c := range cases {
		if c.stopped {
			check(t, c.box.Restart(t.Context()))
		}
		send(c.site, c.box, "c", "d", "e", "f")
	}
}

// dropLastBatches truncates one of Kafka's segments.
func dropLastBatches(t *testing.T, segment string, count int) {
	t.Helper()
	data, err := os.ReadFile(segment)
	check(t, err)
	var starts []int64
	for at := int64(0); at < int64(len(data)); at += 12 + int64(binary.BigEndian.Uint32(data[at+8:])) {
		starts = append(starts, at)
	}
	check(t, os.Truncate(segment, starts[len(starts)-count]))
}

func awaitFinding(t *testing.T, box *launch.Broker, rule string) {
	t.Helper()
	eventually(t, func() error {
		var report health.Report
		check(t, json.Unmarshal(adminPage(t, box, "/api/status"), &report))
		if !slices.ContainsFunc(report.Findings, func(f health.Finding) bool { return f.Rule == rule }) {
			return fmt.Errorf("%s is not among %+v", rule, report.Findings)
		}
		return nil
	})
}
