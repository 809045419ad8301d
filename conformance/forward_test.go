//go:build conformance

package conformance

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"skerry/internal/testkit/badlink"
	"skerry/internal/testkit/launch"
)

const forwardedPartitions = 4

var eventsBegan = time.Now().Add(-time.Hour).Truncate(time.Millisecond)

func TestForwardingIsExactlyOnceOverABadLink(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"kafka", "skerry"} {
		t.Run(kind, func(t *testing.T) {
			link, err := badlink.Listen()
			check(t, err)
			t.Cleanup(link.Close)
			forwardThroughFaults(t, link, startBehind(t, link, kind), sized(100_000, 1_000_000), sized(3, 10))
		})
	}
}

// startBehind starts a broker with a second listener, which it advertises as the link.
func startBehind(t *testing.T, link *badlink.Link, kind string) (b *launch.Broker) {
	far := []launch.Listener{{Name: "far", Advertise: link.Addr()}}
	if kind == "kafka" {
		b = launchKafka(t, launch.KafkaOptions{Listeners: far})
	} else {
		b = launchSkerry(t, launch.SkerryOptions{Listeners: far})
	}
	link.LeadTo(b.Addrs["far"])
	return b
}

func forwardThroughFaults(t *testing.T, link *badlink.Link, upstream *launch.Broker, total, kills int) {
	box := startSkerry(t,
		fmt.Sprintf("site = \"north-7\"\n[[forward]]\nbrokers = [%q]\ntopics = [\"events\"]\nlinger = \"20ms\"\n",
			link.Addr()))
	createTopic(t, box, "events", forwardedPartitions, nil)
	ctx, cancel := context.WithCancel(stepContext(t))
	var (
		working           sync.WaitGroup
		allowed, verified atomic.Int64
	)
	defer working.Wait()
	defer cancel()
	producer := newClient(t, box)
	working.Go(func() { produceEvents(ctx, t, producer, total, &allowed) })
	consumer := newClient(t, upstream, kgo.ConsumeTopics("north-7.events"),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	working.Go(func() {
		defer cancel()
		verifyEvents(ctx, t, consumer, total+forwardedPartitions, &verified)
	})

	// Each fault strikes while records cross the link: it waits for a random part of its share of them.
	random := rand.New(rand.NewPCG(13, 13))
	faults := []badlink.State{{Down: true}, {Stalled: true}, {RepliesStalled: true}, {BytesPerSecond: 100_000}}
	steps := kills * len(faults)
	for step := 0; step < steps && ctx.Err() == nil; step++ {
		from := link.Sent()
		allowed.Store(int64(total * (step + 1) / steps))
		for enough := from + 2000 + random.Int64N(int64(20*total/steps)); link.Sent() < enough &&
			verified.Load() < allowed.Load() && ctx.Err() == nil; {
			time.Sleep(time.Millisecond)
		}
		link.Set(faults[step%len(faults)])
		time.Sleep(time.Duration(50+random.IntN(150)) * time.Millisecond) // the length of the fault
		if step%len(faults) == step/len(faults)%len(faults) {
			box.Kill() // under a stall, its last requests arrive once it has started again
			check(t, box.Restart(t.Context()))
		} else if random.IntN(2) == 0 {
			link.Set(badlink.State{Down: true}) // what was held is lost
		}
		link.Set(badlink.State{})
	}
	allowed.Store(int64(total))
	eventually(t, func() error {
		if n := verified.Load(); n < int64(total) && ctx.Err() == nil {
			return fmt.Errorf("%d of %d records have arrived", n, total)
		}
		return nil
	})

	// One more record in each partition, after one more start, shows that no copy was still on its way.
	check(t, box.Restart(t.Context()))
	for n := total; n < total+forwardedPartitions; n++ {
		produce(t, producer, numberedEvent(n))
	}
	<-ctx.Done()
	wantEqual(t, "records upstream", verified.Load(), int64(total+forwardedPartitions))
	t.Logf("%d records through %d faults and %d kills took %d bytes of the link", total, steps, kills, link.Sent())
}

func numberedEvent(n int) *kgo.Record {
	noise := rand.NewPCG(uint64(n), 0)
	return &kgo.Record{
		Topic: "events", Partition: int32(n % forwardedPartitions),
		Timestamp: eventsBegan.Add(time.Duration(n) * time.Millisecond),
		Key:       []byte(strconv.Itoa(n)),
		Value:     fmt.Appendf(nil, "%x %x %x", noise.Uint64(), noise.Uint64(), noise.Uint64()),
	}
}

// produceEvents produces as many records as it is allowed, through the broker's deaths.
func produceEvents(ctx context.Context, t *testing.T, client *kgo.Client, total int, allowed *atomic.Int64) {
	for n := 0; n < total && ctx.Err() == nil; {
		if int64(n) >= allowed.Load() {
			time.Sleep(time.Millisecond)
			continue
		}
		client.Produce(ctx, numberedEvent(n), func(_ *kgo.Record, err error) {
			if err != nil && ctx.Err() == nil {
				t.Errorf("producing on the box: %v", err)
			}
		})
		n++
	}
}

// verifyEvents expects each partition's records once and in order, with their origin.
func verifyEvents(ctx context.Context, t *testing.T, client *kgo.Client, total int, verified *atomic.Int64) {
	var next [forwardedPartitions]int
	for verified.Load() < int64(total) && ctx.Err() == nil {
		for r := range client.PollFetches(ctx).RecordsAll() {
			offset := next[r.Partition]
			want := numberedEvent(offset*forwardedPartitions + int(r.Partition))
			origin := fmt.Sprintf("[{skerry-site north-7} {skerry-topic events} {skerry-partition %d} "+
				"{skerry-offset %d}]", r.Partition, offset)
			if string(r.Key) != string(want.Key) || string(r.Value) != string(want.Value) ||
				!r.Timestamp.Equal(want.Timestamp) || fmt.Sprintf("%s", r.Headers) != origin {
				t.Errorf("partition %d has record %s %s where %s is due", r.Partition, r.Key, r.Headers, want.Key)
				return
			}
			next[r.Partition]++
			verified.Add(1)
		}
	}
}
