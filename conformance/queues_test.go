//go:build conformance

package conformance

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"skerry/internal/health"
	"skerry/internal/testkit/launch"
)

func TestJavaShareConsumerAndKafkaShareGroups(t *testing.T) {
	t.Parallel()
	const shareGroups = "consumer.group.ShareGroupCommand"
	b := startBroker(t)
	classPath := javaApps(t)
	createTopic(t, b, "jobs", 1, nil)
	createTopic(t, b, "dlq.jobs", 1, map[string]*string{"errors.deadletterqueue.group.enable": new("true")})
	producer := newClient(t, b, kgo.DefaultProduceTopic("jobs"))
	for _, answers := range []string{"ACCEPT", "RELEASE ACCEPT", "REJECT", "RELEASE", "RENEW ACCEPT"} {
		produce(t, producer, kgo.StringRecord(answers))
	}
	tool(t, b, "ConfigCommand",
		"@ --alter --group jobs --add-config share.auto.offset.reset=earliest,share.delivery.count.limit=2,"+
			"errors.deadletterqueue.topic.name=dlq.jobs,errors.deadletterqueue.copy.record.enable=true",
		`Completed updating config for group jobs`)

	wantEqual(t, "transcript", parseTranscript(output(t,
		launch.Java(stepContext(t), classPath, "ShareWorker", b.Addr, "jobs", "8"))), transcript{
		"offset 0": {"ACCEPT 1"}, "offset 1": {"RELEASE 1", "ACCEPT 2"}, "offset 2": {"REJECT 1"},
		"offset 3": {"RELEASE 1", "RELEASE 2"}, "offset 4": {"RENEW 1", "ACCEPT 1"}, "lock": {"30000"},
	})
	wantEqual(t, "dead letters", sortedValues(poll(t, newClient(t, b, kgo.ConsumeTopics("dlq.jobs")), 2)),
		[]string{"REJECT", "RELEASE"})

	tool(t, b, shareGroups, "@ --list --state", `^jobs Empty`)
	tool(t, b, shareGroups, "@ --reset-offsets --group jobs --topic jobs --to-earliest --execute", `^jobs jobs 0 0`)
	tool(t, b, shareGroups, "@ --describe --group jobs", `^jobs jobs 0 0 5`)
	tool(t, b, shareGroups, "@ --delete-offsets --group jobs --topic jobs", `^jobs Successful`)
	tool(t, b, shareGroups, "@ --delete --group jobs", `successful`)
}

// newQueue makes a topic of one partition, and a share group of the same name at its start.
func newQueue(t *testing.T, b *launch.Broker, name string) {
	createTopic(t, b, name, 1, nil)
	var start kadm.Offsets
	start.AddOffset(name, 0, 0, -1)
	_, err := newAdmin(t, b).AlterShareGroupOffsets(stepContext(t), name, start)
	check(t, err)
}

// work runs members of a share group, which accept all that they get, until handle returns false.
func work(
	t *testing.T, b *launch.Broker, name string, members int, handle func(
		member int, r *kgo.Record,
	) (more bool), opts ...kgo.Opt,
) {
	ctx, done := context.WithCancel(stepContext(t))
	defer done()
	var mu sync.Mutex
	var running sync.WaitGroup
	for member := range members {
		client := newClient(t, b, append(opts, kgo.ShareGroup(name), kgo.ConsumeTopics(name))...)
		running.Go(func() {
			defer client.Close()
			for ctx.Err() == nil {
				records := client.PollFetches(ctx).Records()
				mu.Lock()
				for _, r := range records {
					r.Ack(kgo.AckAccept)
					if !handle(member, r) {
						done()
					}
				}
				mu.Unlock()
			}
		})
	}
	running.Wait()
}

func TestTwentyConsumersShareOnePartition(t *testing.T) {
	t.Parallel()
	const members, records = 20, 4000
	b := startSkerry(t, "")
	newQueue(t, b, "jobs")
	producer := newClient(t, b, kgo.DefaultProduceTopic("jobs"))
	admin := newAdmin(t, b)
	joined := false
	stop := inBackground(t, func(ctx context.Context) {
		if !joined {
			time.Sleep(20 * time.Millisecond)
			groups, _ := admin.DescribeShareGroups(ctx, "jobs")
			joined = len(groups["jobs"].Members) == members
		} else if err := producer.ProduceSync(ctx, textRecords("jobs", slices.Repeat([]string{"job"}, 10)...)...).
			FirstErr(); err != nil && ctx.Err() == nil {
			t.Error(err)
		}
	})
	// Records keep coming, since a member may be slow to make its first fetch.
	var done [members]int
	seen, firstUnseen := map[int64]bool{}, int64(0)
	work(t, b, "jobs", members, func(member int, r *kgo.Record) bool {
		if seen[r.Offset] {
			t.Errorf("offset %d came twice", r.Offset)
		}
		for seen[r.Offset] = true; seen[firstUnseen]; {
			firstUnseen++
		}
		done[member]++
		return firstUnseen < records || slices.Min(done[:]) == 0
	}, kgo.ShareMaxRecords(10))
	stop()
	t.Logf("records for each member: %v", done)
	if slices.Min(done[:]) == 0 || firstUnseen < records {
		t.Errorf("a member got no work, or offset %d never came", firstUnseen)
	}
}

// The records come due in random order, so the index has to merge them, and each of their batches is spread over the
// whole time.
func TestDelayedRecordsSurviveAKillAndStayWithinTheMemoryLimit(t *testing.T) {
	t.Parallel()
	records := sized(30_000, 1_000_000)
	lead := sized(5*time.Second, 40*time.Second)
	spread := sized(3*time.Second, 50*time.Second)
	b := startSkerry(t, "")
	newQueue(t, b, "timers")
	producer := newClient(t, b, kgo.DefaultProduceTopic("timers"), kgo.ProducerBatchCompression(kgo.Lz4Compression()))
	first, dues := time.Now().Add(lead).UnixMilli(), make([]int64, records)
	random, value := rand.New(rand.NewPCG(1, 2)), make([]byte, 100)
	for i := range dues {
		dues[i] = first + random.Int64N(spread.Milliseconds())
		header := kgo.RecordHeader{Key: "skerry-deliver-at", Value: strconv.AppendInt(nil, dues[i], 10)}
		producer.Produce(t.Context(), &kgo.Record{Value: value, Headers: []kgo.RecordHeader{header}}, nil)
	}
	check(t, producer.Flush(stepContext(t)))
	eventually(t, func() error {
		var queues []health.Queue
		check(t, json.Unmarshal([]byte(skerryShell(t, b, "skerry queue list --json")), &queues))
		if queues[0].Delayed < int64(records) && time.Now().UnixMilli() < first {
			return fmt.Errorf("%d records are in the index", queues[0].Delayed)
		}
		return nil
	})
	wantWithinMemoryLimit(t, b)
	b.Kill()
	check(t, b.Restart(stepContext(t)))
	t.Logf("restarted in %v, %v before the first record is due", b.StartedIn, time.Until(time.UnixMilli(first)))

	var late []int64
	work(t, b, "timers", 4, func(_ int, r *kgo.Record) bool {
		now := time.Now().UnixMilli()
		if dues[r.Offset] > now || dues[r.Offset] == 0 {
			t.Errorf("offset %d came twice, or %d ms early", r.Offset, dues[r.Offset]-now)
		}
		late, dues[r.Offset] = append(late, now-dues[r.Offset]), 0
		return len(late) < records && !t.Failed()
	})
	wantEqual(t, "records delivered", len(late), records)
	slices.Sort(late)
	t.Logf("late by %d ms at the median, %d ms at p99 and %d ms at most",
		late[len(late)/2], late[len(late)*99/100], late[len(late)-1])
	wantWithinMemoryLimit(t, b)
}

// skerryShell runs a script in which `skerry` talks to b, and returns its output.
func skerryShell(t *testing.T, b *launch.Broker, script string) string {
	dir := t.TempDir()
	check(t, os.Symlink(skerryBinary(t), filepath.Join(dir, "skerry")))
	cmd := launch.Command(stepContext(t), "sh", "-ec", script)
	cmd.Dir, cmd.Env = dir,
		append(os.Environ(), "PATH="+dir+":"+os.Getenv("PATH"), "SKERRY_BROKER="+b.Addr, "SKERRY_ADMIN="+b.AdminAddr)
	return output(t, cmd)
}

func TestTheExampleInTheManualOfQueues(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../docs/guides/queues.md")
	check(t, err)
	example := regexp.MustCompile("(?s)```sh\n(.*?)```.*?```text\n(.*?)```").FindStringSubmatch(string(page))
	wantEqual(t, "output", skerryShell(t, startSkerry(t, ""), example[1]), example[2])
}
