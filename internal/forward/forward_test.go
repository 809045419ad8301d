package forward_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"skerry/internal/health"
	"skerry/internal/testkit/badlink"
)

func TestRecordsArriveUnchangedWithTheirOrigin(t *testing.T) {
	centre := startCentre(t, "")
	site := centre.startSite("north", `topics = ["events"]`)
	site.create("events", 3)
	sent := []*kgo.Record{
		{
			Key: []byte("k"), Value: []byte("v"), Timestamp: time.UnixMilli(1234),
			Headers: []kgo.RecordHeader{{Key: "a", Value: []byte("1")}, {Key: "a"}, {Key: "", Value: []byte{}}},
		},
		{Key: []byte("tombstone"), Timestamp: time.UnixMilli(0)},
		{Key: []byte{}, Value: []byte{}, Timestamp: time.UnixMilli(-1)},
		{Value: []byte("last"), Timestamp: time.Now().Truncate(time.Millisecond)},
	}
	for _, r := range sent {
		r.Topic, r.Partition = "events", 2
	}
	must(t, site.client().ProduceSync(t.Context(), sent...).FirstErr())

	describe := func(r *kgo.Record, headers []kgo.RecordHeader) string {
		return fmt.Sprintf("%d %#v %#v %d %#v", r.Partition, r.Key, r.Value, r.Timestamp.UnixMilli(), headers)
	}
	for i, r := range centre.readUntil("north.events", "last") {
		origin := []kgo.RecordHeader{
			{Key: "skerry-site", Value: []byte("north")}, {Key: "skerry-topic", Value: []byte("events")},
			{Key: "skerry-partition", Value: []byte("2")}, {Key: "skerry-offset", Value: []byte(strconv.Itoa(i))},
		}
		same(t, describe(r, r.Headers), describe(sent[i], slices.Concat(sent[i].Headers, origin)))
	}
}

func TestOnlyCommittedRecordsAreSent(t *testing.T) {
	centre := startCentre(t, "")
	site := centre.startSite("north", `topics = ["events"]`)
	site.create("events", 1)
	producer := site.client(kgo.TransactionalID("local"))
	write := func(value string) {
		must(t, producer.BeginTransaction())
		must(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: "events", Value: []byte(value)}).FirstErr())
	}
	write("aborted")
	site.put("events", "beside it")
	must(t, producer.EndTransaction(t.Context(), kgo.TryAbort))
	write("committed")
	must(t, producer.EndTransaction(t.Context(), kgo.TryCommit))
	write("open")
	site.put("events", "behind it")
	centre.expect("north.events", "beside it", "committed")
	for offset, want := range []string{
		health.Aborted, health.Committed, health.Marker, health.Committed, health.Marker, health.Undecided,
	} {
		same(t, site.trace("events", offset).State, want)
	}
	must(t, producer.EndTransaction(t.Context(), kgo.TryAbort))
	centre.expect("north.events", "beside it", "committed", "behind it")
}

func TestAPatternPicksUpNewTopicsAndPartitions(t *testing.T) {
	centre := startCentre(t, "")
	site := centre.startSite("north", `pattern = "sensor-.*"`)
	for _, topic := range []string{"private", "sensor-1"} {
		site.create(topic, 1, "cleanup.policy=compact")
	}
	keyed := func(topic string, partition int32) {
		must(t, site.client().
			ProduceSync(t.Context(), &kgo.Record{Topic: topic, Partition: partition, Key: []byte("k")}).FirstErr())
	}
	keyed("private", 0)
	keyed("sensor-1", 0)
	centre.readCount("north.sensor-1", 1)
	_, err := site.admin().UpdatePartitions(t.Context(), 2, "sensor-1")
	must(t, err)
	keyed("sensor-1", 1)
	eventually(t, "a second partition upstream", func() bool {
		topics, err := centre.admin().ListTopics(t.Context())
		must(t, err)
		same(t, topics.Names(), []string{"__skerry_positions.north", "north.sensor-1"})
		return len(topics["north.sensor-1"].Partitions) == 2
	})
	for _, r := range centre.readCount("north.sensor-1", 2) {
		same(t, strconv.Itoa(int(r.Partition)), header(r, "skerry-partition"))
	}
	described, err := centre.admin().DescribeTopicConfigs(t.Context(), "north.sensor-1")
	must(t, err)
	for _, c := range described[0].Configs {
		if c.Key == "cleanup.policy" {
			same(t, c.MaybeValue(), "compact")
		}
	}
}

func TestManySitesFillOneTopicThroughAFilter(t *testing.T) {
	centre := startCentre(t, "")
	centre.create("alarms", 8)
	for _, name := range []string{"north", "south"} {
		site := centre.startSite(name, "topics = [\"events\"]\nrename = \"alarms\"\nfilter = \"level=alarm, warning\"")
		site.create("events", 1)
		for _, level := range []string{"info", "alarm", "", "warning"} {
			record := &kgo.Record{
				Topic: "events", Value: []byte(level),
				Headers: []kgo.RecordHeader{{Key: "level", Value: []byte(level)}},
			}
			must(t, site.client().ProduceSync(t.Context(), record).FirstErr())
		}
	}
	bySite, partitions := map[string][]string{}, map[int32]bool{}
	for _, r := range centre.readCount("alarms", 4) {
		site := header(r, "skerry-site")
		bySite[site], partitions[r.Partition] = append(bySite[site], string(r.Value)), true
	}
	same(t, bySite, map[string][]string{"north": {"alarm", "warning"}, "south": {"alarm", "warning"}})
	same(t, len(partitions), 2)
}

func TestATopicThatIsMadeAgainIsSentFromItsStart(t *testing.T) {
	centre := startCentre(t, "")
	site := centre.startSite("north", `topics = ["events"]`)
	site.create("events", 1)
	site.put("events", "a", "b")
	centre.expect("north.events", "a", "b")
	_, err := site.admin().DeleteTopic(t.Context(), "events")
	must(t, err)
	site.create("events", 1)
	site.put("events", "c")
	centre.expect("north.events", "a", "b", "c")

	_, err = centre.admin().DeleteTopic(t.Context(), "north.events")
	must(t, err)
	site.put("events", "d")
	centre.expect("north.events", "c", "d")
}

func TestAReloadNeitherRepeatsNorSkips(t *testing.T) {
	centre := startCentre(t, "")
	site := centre.startSite("north", `pattern = ".*"`)
	site.create("events", 1)
	site.put("events", "a")
	centre.expect("north.events", "a")
	// The topic moves to a section with another transactional id, and the first still matches it.
	site.configure(centre.siteConfig("north", `pattern = ".*"`+centre.section()+"topics = [\"events\"]\npriority = 1"))
	must(t, site.Reload())
	site.put("events", "b")
	centre.expect("north.events", "a", "b")
	site.restart()
	site.put("events", "c")
	centre.expect("north.events", "a", "b", "c")
}

func TestAtLeastOnceNeedsNoTransaction(t *testing.T) {
	centre := startCentre(t, "")
	site := centre.startSite("north", "topics = [\"events\"]\ndelivery = \"at-least-once\"")
	site.create("events", 1)
	site.put("events", "a", "b")
	centre.readCount("__skerry_positions.north", 1)
	site.awaitBacklog(0)
	site.restart()
	site.put("events", "c")
	for i, r := range centre.readUntil("north.events", "c") {
		if r.ProducerID != -1 || string(r.Value) != "abc"[i:i+1] {
			t.Errorf("record %d is %q, from producer %d", i, r.Value, r.ProducerID)
		}
	}
}

func TestUnsentRecordsOutliveRetentionUnlessTheTopicPrefersToDropThem(t *testing.T) {
	centre := startCentre(t, "")
	centre.link.Set(badlink.State{Down: true})
	site := centre.startSite("north", `pattern = ".*"`)
	site.create("kept", 1, "retention.ms=1")
	site.create("dropped", 1, "retention.ms=1", "skerry.disk.full.policy=drop_oldest")
	site.put("kept", "a", "b")
	site.restart()
	site.put("dropped", "a")
	site.awaitStart("dropped", 1) // This shows that retention has run.
	site.awaitBacklog(2)

	centre.link.Set(badlink.State{})
	centre.expect("north.kept", "a", "b")
	site.awaitStart("kept", 2)
}

func (n *node) awaitStart(topic string, offset int64) {
	n.t.Helper()
	admin := n.admin()
	eventually(n.t, "retention", func() bool {
		starts, err := admin.ListStartOffsets(n.t.Context(), topic)
		return err == nil && starts[topic][0].Offset == offset
	})
}

func TestRecordsDeletedUnsentAreReported(t *testing.T) {
	centre := startCentre(t, "")
	site := centre.startSite("north", `topics = ["events"]`)
	site.create("events", 1, "skerry.disk.full.policy=drop_oldest")
	site.put("events", "a")
	centre.expect("north.events", "a")
	site.awaitBacklog(0)
	centre.link.Set(badlink.State{Down: true})
	site.restart() // or the client would hold on to the first of them
	site.put("events", "b", "c")
	_, err := site.admin().
		AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: "retention.ms", Value: new("1")}}, "events")
	must(t, err)
	site.awaitStart("events", 3)
	site.awaitFinding("forward-dropped", "Up to 2 records will never reach")
	centre.link.Set(badlink.State{})
	site.awaitLog(
		`msg="records were deleted before they were forwarded" forward=1 topic=events partition=0 from=1 to=2`)
	site.awaitFinding("forward-dropped", "2 records never reached")
}

func TestUrgentTopicsDrainFirstUnderTheCap(t *testing.T) {
	centre := startCentre(t, "")
	config := "topics = [\"bulk\"]\nrename = \"all\"\ncompression = \"none\"" + centre.section() +
		"topics = [\"urgent\"]\nrename = \"all\"\ncompression = \"none\"\npriority = 1\n[uplink]\nbandwidth = \"1MB/s\""
	site := centre.startSite("north", config)
	const each = 1000
	site.create("bulk", 1)
	site.create("urgent", 1)
	producer := site.client(kgo.ProducerBatchMaxBytes(2<<20), kgo.ManualFlushing(), kgo.MaxBufferedRecords(2*each))
	fill := func(count int) {
		for i := range 2 * count {
			producer.Produce(t.Context(),
				&kgo.Record{Topic: []string{"bulk", "urgent"}[i%2], Value: []byte(strings.Repeat("x", 1000))}, nil)
		}
		must(t, producer.Flush(t.Context()))
	}
	// Both sections are connected, and then get their backlogs in one request.
	fill(1)
	centre.readCount("all", 2)
	fill(each)
	records := centre.readCount("all", 2+2*each)[2:]
	early := 0
	for _, r := range records[:each] {
		if header(r, "skerry-topic") == "bulk" {
			early++ // its first flush may have begun before the urgent section woke
		}
	}
	if early > each/3 {
		t.Errorf("%d of the first %d records were not urgent", early, each)
	}
}

func TestLargeCompressedBatchesArriveWholeAndInOrder(t *testing.T) {
	centre := startCentre(t, "")
	site := centre.startSite("north", `topics = ["events"]`)
	site.create("events", 2)
	const count = 6000
	var records []*kgo.Record
	for i := range 2 * count {
		value := fmt.Appendf(nil, "%01000d", i/2)
		records = append(records, &kgo.Record{Topic: "events", Partition: int32(i % 2), Value: value})
	}
	producer := site.client(kgo.ProducerBatchMaxBytes(4<<20), kgo.ProducerBatchCompression(kgo.ZstdCompression()),
		kgo.ProducerLinger(time.Second))
	must(t, producer.ProduceSync(t.Context(), records...).FirstErr())
	var next [2]int
	for _, r := range centre.readCount("north.events", 2*count) {
		if string(r.Value) != fmt.Sprintf("%01000d", next[r.Partition]) {
			t.Fatalf("record %d of partition %d is %s", next[r.Partition], r.Partition, r.Value[990:])
		}
		next[r.Partition]++
	}
	same(t, next, [2]int{count, count})
}
