//go:build conformance

package conformance

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"skerry/internal/testkit/launch"
)

// offsetSum adds up one kind of offset over a topic's partitions.
func offsetSum(listed kadm.ListedOffsets, err error) (int64, error) {
	if err != nil {
		return 0, err
	}
	var sum int64
	listed.Each(func(o kadm.ListedOffset) { sum += o.Offset })
	return sum, listed.Error()
}

// awaitWork returns when the service has ended transactions of some hundreds
// of further records in topic, and has another one open there.
func (s service) awaitWork(t *testing.T, b *launch.Broker, topic string) {
	t.Helper()
	client := newClient(t, b)
	defer client.Close()
	admin, ctx := kadm.NewClient(client), stepContext(t)
	var goal int64
	s.await(t, func() error {
		// In this order, an end beyond the stable offset proves an open transaction.
		end, err := offsetSum(admin.ListEndOffsets(ctx, topic))
		if err != nil {
			return err
		}
		stable, err := offsetSum(admin.ListCommittedOffsets(ctx, topic))
		if err != nil {
			return err
		}
		if goal == 0 {
			goal = end + sized[int64](500, 5000)
		}
		if stable < goal || stable >= end {
			return fmt.Errorf("%s is stable up to %d of %d; want at least %d, and an open transaction",
				topic, stable, end, goal)
		}
		return nil
	})
}

// readCommitted returns a topic's committed records. It waits for open transactions to end.
func readCommitted(t *testing.T, b *launch.Broker, topic string) []*kgo.Record {
	t.Helper()
	client := newClient(t, b, kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords())
	defer client.Close()
	ctx := stepContext(t)
	left, err := offsetSum(kadm.NewClient(client).ListEndOffsets(ctx, topic))
	check(t, err)
	var records []*kgo.Record
	for next := map[int32]int64{}; left > 0; {
		fetches := client.PollFetches(ctx)
		check(t, fetches.Err())
		for r := range fetches.RecordsAll() {
			left -= r.Offset + 1 - next[r.Partition]
			next[r.Partition] = r.Offset + 1
			if !r.Attrs.IsControl() {
				records = append(records, r)
			}
		}
	}
	return records
}

// finalCounts checks that the values of each key run 1, 2, 3 and so on, and returns the last ones.
func finalCounts(t *testing.T, records []*kgo.Record) map[string]int {
	t.Helper()
	counts := map[string]int{}
	for _, r := range records {
		key := string(r.Key)
		if counts[key]++; string(r.Value) != strconv.Itoa(counts[key]) {
			t.Fatalf("partition %d, offset %d: %s counts %s after %d",
				r.Partition, r.Offset, key, r.Value, counts[key]-1)
		}
	}
	return counts
}
