//go:build conformance

package conformance

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"skerry/internal/testkit/launch"
)

// produceNumbers spreads the numbers in [from, to) over three partitions and
// returns the values, sorted.
func produceNumbers(t *testing.T, b *launch.Broker, topic string, from, to int) []string {
	var records []*kgo.Record
	for n := from; n < to; n++ {
		records = append(records, &kgo.Record{Topic: topic, Partition: int32(n % 3), Value: []byte(strconv.Itoa(n))})
	}
	produce(t, newClient(t, b), records...)
	return sortedValues(records)
}

func sortedValues(records []*kgo.Record) []string {
	var values []string
	for _, r := range records {
		values = append(values, string(r.Value))
	}
	slices.Sort(values)
	return values
}

func TestTwoGroupsKeepTheirOwnOffsetsAcrossRestarts(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	createTopic(t, b, "numbers", 3, nil)
	read := map[string][]*kgo.Record{}
	readAndCommit := func(group string, count int) {
		member := newClient(t, b, kgo.ConsumeTopics("numbers"), kgo.ConsumerGroup(group), kgo.DisableAutoCommit())
		defer member.Close()
		records := poll(t, member, count)
		check(t, member.CommitRecords(stepContext(t), records...))
		read[group] = append(read[group], records...)
	}

	want := produceNumbers(t, b, "numbers", 0, 900)
	readAndCommit("fast", 600)
	readAndCommit("slow", 100)
	check(t, b.Restart(t.Context()))
	readAndCommit("fast", 200)
	readAndCommit("slow", 300)
	b.Kill()
	check(t, b.Restart(t.Context()))
	readAndCommit("fast", 100)
	readAndCommit("slow", 500)

	for group, records := range read {
		wantEqual(t, "what group "+group+" read", sortedValues(records), want)
	}
}

func TestIdleMemberTakesOverFromKilledOne(t *testing.T) {
	t.Parallel()
	b := startBroker(t, "group.min.session.timeout.ms=1000", "group.initial.rebalance.delay.ms=1000")
	createTopic(t, b, "numbers", 3, nil)

	dir, members := t.TempDir(), map[string]*exec.Cmd{}
	// Partitions go out in the order of names. Only the member to be killed has a session that a busy machine can end.
	const victim = "a"
	for name, session := range map[string]string{victim: "3000", "b": "120000", "c": "120000", "d": "120000"} {
		// Each has its own file, because kcat writes a value and its newline apart.
		printed, err := os.Create(filepath.Join(dir, name))
		check(t, err)
		defer printed.Close()
		cmd := kcat(t, b, "-G", "crew", "-u", "-f", `%s\n`, "-X", "client.id="+name, "-X", "auto.offset.reset=earliest",
			"-X", "session.timeout.ms="+session, "-X", "heartbeat.interval.ms=200", "numbers")
		cmd.Stdout = printed
		check(t, cmd.Start())
		t.Cleanup(func() { _ = cmd.Wait() }) // the end of the test's context kills it
		members[name] = cmd
	}
	wantEqual(t, "the owners", awaitOnePartitionEach(t, b, "crew", 4), [3]string{victim, "b", "c"})
	check(t, members[victim].Process.Kill())
	wantEqual(t, "their heirs", awaitOnePartitionEach(t, b, "crew", 3), [3]string{"b", "c", "d"})

	want := produceNumbers(t, b, "numbers", 0, 30)
	var got []string
	eventually(t, func() error {
		got = nil
		for name := range members {
			text, err := os.ReadFile(filepath.Join(dir, name))
			check(t, err)
			got = append(got, strings.Fields(string(text))...)
		}
		if len(got) < len(want) {
			return fmt.Errorf("the members read only %v", got)
		}
		return nil
	})
	slices.Sort(got)
	wantEqual(t, "what the survivors read", got, want)
}

// awaitOnePartitionEach waits for a stable group of that size in which three
// members own a partition each, and returns their client ids by partition.
func awaitOnePartitionEach(t *testing.T, b *launch.Broker, name string, size int) (owners [3]string) {
	t.Helper()
	admin := newAdmin(t, b)
	eventually(t, func() error {
		groups, err := admin.DescribeGroups(t.Context(), name)
		if err != nil {
			return err
		}
		group := groups[name]
		owners = [3]string{}
		for _, member := range group.Members {
			assigned, ok := member.Assigned.AsConsumer()
			if ok && len(assigned.Topics) == 1 && len(assigned.Topics[0].Partitions) == 1 {
				owners[assigned.Topics[0].Partitions[0]] = member.ClientID
			}
		}
		if group.State != "Stable" || len(group.Members) != size || slices.Contains(owners[:], "") {
			return fmt.Errorf("the group is %s with %d members and owners %q; want it stable with %d",
				group.State, len(group.Members), owners, size)
		}
		return nil
	})
	return owners
}
