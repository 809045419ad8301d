//go:build conformance

package conformance

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"skerry/internal/health"
	"skerry/internal/testkit/launch"
)

// churn spreads the numbers below count over clients that work side by side, and so share commits.
func churn(t *testing.T, b *launch.Broker, count int, do func(client *kgo.Client, i int) error) {
	t.Helper()
	const clients = 64
	var working errgroup.Group
	for first := range clients {
		client := newClient(t, b, kgo.ClientID("job-"+strconv.Itoa(first)))
		working.Go(func() error {
			defer client.Close()
			for i := first; i < count; i += clients {
				if err := do(client, i); err != nil {
					return fmt.Errorf("number %d: %w", i, err)
				}
			}
			return nil
		})
	}
	check(t, working.Wait())
}

// wantWithinMemory returns the broker's report.
func wantWithinMemory(t *testing.T, b *launch.Broker) (report health.Report) {
	t.Helper()
	check(t, json.Unmarshal(adminPage(t, b, "/api/status"), &report))
	resident := *report.Memory.ResidentBytes
	t.Logf("%d MiB are resident", resident>>20)
	if resident > report.Memory.LimitBytes {
		t.Errorf("that is over the limit of %d MiB", report.Memory.LimitBytes>>20)
	}
	return report
}

// The full size is a week of a job that takes 2,600 ids an hour.
func TestANewTransactionalIDForEachCheckpointLocksNobodyOut(t *testing.T) {
	t.Parallel()
	b := startSkerry(t, "")
	createTopic(t, b, "sink", 1, nil)
	transact := func(client *kgo.Client) error {
		check(t, client.BeginTransaction())
		err := client.ProduceSync(stepContext(t), &kgo.Record{Topic: "sink"}).FirstErr()
		if err != nil {
			return err
		}
		return client.EndTransaction(stepContext(t), kgo.TryCommit)
	}
	first := newClient(t, b, kgo.TransactionalID("checkpoint-first"))
	recommit := &kmsg.EndTxnRequest{TransactionalID: "checkpoint-first", Commit: true}
	var err error
	recommit.ProducerID, recommit.ProducerEpoch, err = first.ProducerID(stepContext(t))
	check(t, errors.Join(err, transact(first)))
	standing := newClient(t, b, kgo.TransactionalID("standing"))
	zombie, successor := newClient(t, b, kgo.TransactionalID("taken")), newClient(t, b, kgo.TransactionalID("taken"))
	check(t, errors.Join(transact(standing), transact(zombie), transact(successor)))

	ids := sized(30_000, 2600*7*24)
	churn(t, b, ids, func(client *kgo.Client, i int) error {
		req := kmsg.NewPtrInitProducerIDRequest()
		req.TransactionalID, req.TransactionTimeoutMillis =
			new(fmt.Sprintf("orders-to-warehouse-sink-0-%09d", i)), 60_000
		resp, err := req.RequestWith(t.Context(), client)
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(resp.ErrorCode)
	})
	listed, err := newAdmin(t, b).ListTransactions(stepContext(t), nil, nil)
	check(t, err)
	wantEqual(t, "the number of ids that are listed", len(listed), ids+3)
	wantWithinMemory(t, b)
	b.Kill()
	check(t, b.Restart(t.Context()))

	resp, err := recommit.RequestWith(stepContext(t), newClient(t, b))
	check(t, err)
	check(t, kerr.ErrorForCode(resp.ErrorCode))
	if err := transact(zombie); !errors.Is(err, kerr.InvalidProducerEpoch) {
		t.Errorf("a fenced producer got %v", err)
	}
	check(t, errors.Join(transact(standing), transact(successor),
		transact(newClient(t, b, kgo.TransactionalID("new")))))
	wantWithinMemory(t, b)
}

// The full size is a week of a program that starts each minute.
func TestARandomGroupIDAtEachStartLocksNobodyOut(t *testing.T) {
	t.Parallel()
	const partitions = 200
	b := startSkerry(t, "")
	createTopic(t, b, "readings", partitions, nil)
	offsetsOf := func(start int) (offsets kadm.Offsets) {
		for p := range int32(partitions) {
			offsets.AddOffset("readings", p, int64(start)+int64(p)*7919%100*10_000, -1)
		}
		return offsets
	}
	groups := make([]string, sized(1000, 7*24*60))
	churn(t, b, len(groups), func(client *kgo.Client, i int) error {
		groups[i] = "console-" + rand.Text()
		return kadm.NewClient(client).CommitAllOffsets(t.Context(), groups[i], offsetsOf(i))
	})
	wantWithinMemory(t, b)
	b.Kill()
	check(t, b.Restart(t.Context()))

	admin := newAdmin(t, b)
	listed, err := admin.ListGroups(stepContext(t))
	check(t, err)
	wantEqual(t, "the number of groups", len(listed), len(groups))
	for _, i := range []int{0, len(groups) / 2, len(groups) - 1} {
		fetched, err := admin.FetchOffsets(stepContext(t), groups[i])
		check(t, err)
		for p, want := range offsetsOf(i)["readings"] {
			wantEqual(t, "an offset of "+groups[i], fetched["readings"][p].At, want.At)
		}
	}
	var all kmsg.OffsetFetchRequest // Java's admin client asks for every group at once.
	for _, id := range groups {
		all.Groups = append(all.Groups, kmsg.OffsetFetchRequestGroup{Group: id, MemberEpoch: -1})
	}
	answer, err := all.RequestWith(stepContext(t), newClient(t, b))
	check(t, err)
	wantEqual(t, "the groups in one answer", len(answer.Groups), len(groups))
	for _, g := range answer.Groups {
		check(t, kerr.ErrorForCode(g.ErrorCode))
		wantEqual(t, "the offsets of "+g.Group, len(g.Topics[0].Partitions), partitions)
	}
	produce(t, newClient(t, b), &kgo.Record{Topic: "readings"})
	member := newClient(t, b, kgo.ConsumeTopics("readings"), kgo.ConsumerGroup("new"), kgo.DisableAutoCommit())
	check(t, member.CommitRecords(stepContext(t), poll(t, member, 1)...))
	member.Close()
	wantWithinMemory(t, b)

	_, err = admin.DeleteTopic(stepContext(t), "readings")
	check(t, err)
	createTopic(t, b, "readings", partitions, nil)
	fetched, err := admin.FetchOffsets(stepContext(t), groups[1])
	check(t, err)
	wantEqual(t, "the topics with offsets after the deletion", len(fetched), 0)
}

// The full size is a day of a program that starts each minute. The limit on partitions holds 100 such groups.
func TestARandomShareGroupIDAtEachStartLocksNobodyOut(t *testing.T) {
	t.Parallel()
	const partitions = 200
	b := startSkerry(t, "")
	createTopic(t, b, "jobs", partitions, nil)
	producer := newClient(t, b, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	topic, err := newAdmin(t, b).ListTopics(stepContext(t), "jobs")
	check(t, err)
	begin := func(client *kgo.Client, group string) error {
		starts := kmsg.AlterShareGroupOffsetsRequestTopic{Topic: "jobs"}
		for _, p := range topic["jobs"].Partitions.Numbers() {
			starts.Partitions = append(starts.Partitions,
				kmsg.AlterShareGroupOffsetsRequestTopicPartition{Partition: p})
		}
		req := kmsg.AlterShareGroupOffsetsRequest{
			GroupID: group, Topics: []kmsg.AlterShareGroupOffsetsRequestTopic{starts},
		}
		resp, err := req.RequestWith(t.Context(), client)
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(resp.ErrorCode)
	}
	take := func(group, want string) {
		member := newClient(t, b, kgo.ShareGroup(group), kgo.ConsumeTopics("jobs"))
		defer member.Close()
		record := poll(t, member, 1)[0]
		wantEqual(t, "the job of "+group, string(record.Value), want)
		record.Ack(kgo.AckAccept)
		check(t, member.FlushAcks(stepContext(t)))
	}
	check(t, begin(producer, "standing"))
	produce(t, producer, &kgo.Record{Topic: "jobs", Partition: 7, Value: []byte("first")})
	take("standing", "first")

	churn(t, b, sized(300, 24*60), func(client *kgo.Client, _ int) error { return begin(client, "job-"+rand.Text()) })
	check(t, begin(producer, "new"))
	take("new", "first")
	wantWithinMemory(t, b)
	b.Kill()
	check(t, b.Restart(t.Context()))
	produce(t, producer, &kgo.Record{Topic: "jobs", Partition: 7, Value: []byte("second")})
	take("standing", "second")
	wantEqual(t, "the limits that are near", wantWithinMemory(t, b).NearLimits, nil)
}

func TestDoctorNamesTheProgramThatFillsALimit(t *testing.T) {
	t.Parallel()
	b := startSkerry(t, "[storage]\ndisk_budget = \"256MiB\"\n")
	createTopic(t, b, "readings", 1, nil)
	made := 0
	makeGroups := func(count int) {
		churn(t, b, count, func(client *kgo.Client, i int) error {
			var offsets kadm.Offsets
			offsets.Add(kadm.Offset{Topic: "readings", Metadata: strings.Repeat("m", 4000)})
			return kadm.NewClient(client).CommitAllOffsets(t.Context(), "probe-"+strconv.Itoa(made+i), offsets)
		})
		made += count
	}
	makeGroups(3300)
	wantEqual(t, "the limits that are near while groups can move", wantWithinMemory(t, b).NearLimits, nil)
	// Compaction decides when the log is that large. The warning has to come before a commit is refused.
	var said []byte
	for !strings.Contains(string(said), "near its limit on MiB of __consumer_offsets") {
		makeGroups(300)
		said, _ = skerryCommand(t, "doctor", "--admin", b.AdminAddr).CombinedOutput() // it fails with a warning
	}
	for _, want := range []string{"127.0.0.1", `"job-`, `"probe-`} {
		if !strings.Contains(string(said), want) {
			t.Errorf("doctor does not say %s after %d groups:\n%s", want, made, said)
		}
	}
}
