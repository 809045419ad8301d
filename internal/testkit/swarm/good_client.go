package swarm

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	swarmTopic, goodClientTopic = "swarm", "good-client"
	// largeBytes is close to the most that a client sends at once by default.
	largeBytes = 900_000
)

// Prepare creates the topics, and fills the broker's memory for recent records, as a busy broker would have.
func Prepare(ctx context.Context, target Target) error {
	client, err := target.newClient(kgo.DefaultProduceTopic(swarmTopic), kgo.MaxBufferedRecords(8))
	if err != nil {
		return err
	}
	defer client.Close()
	settings := map[string]*string{
		"max.message.bytes": new("16000000"), "retention.bytes": new("200000000"), "segment.bytes": new("100000000"),
	}
	created, err := kadm.NewClient(client).CreateTopics(ctx, 1, 1, settings, swarmTopic, goodClientTopic)
	if err := errors.Join(err, created.Error()); err != nil {
		return err
	}
	records, value := make([]*kgo.Record, 80), make([]byte, largeBytes)
	for i := range records {
		records[i] = kgo.SliceRecord(value)
	}
	return client.ProduceSync(ctx, records...).FirstErr()
}

// A GoodClient is a well-behaved client, whose latency shows how much the swarm harms others.
type GoodClient struct {
	client *kgo.Client
	rounds int
}

// NewGoodClient returns a client that must be closed. Use only one for each broker.
func NewGoodClient(target Target) (*GoodClient, error) {
	client, err := target.newClient(kgo.DefaultProduceTopic(goodClientTopic), kgo.ConsumeTopics(goodClientTopic),
		kgo.ProducerLinger(0))
	return &GoodClient{client: client}, err
}

// Close ends the client.
func (w *GoodClient) Close() { w.client.Close() }

// Round produces a small and then a large record, reads each back, and returns how long that took.
func (w *GoodClient) Round(ctx context.Context) (time.Duration, error) {
	began := time.Now()
	w.rounds++
	for _, size := range []int{100, largeBytes} {
		value := bytes.Repeat([]byte{byte(w.rounds)}, size)
		if err := w.client.ProduceSync(ctx, kgo.SliceRecord(value)).FirstErr(); err != nil {
			return 0, fmt.Errorf("produce %d bytes: %w", size, err)
		}
		for read := false; !read; {
			fetches := w.client.PollFetches(ctx)
			if err := fetches.Err(); err != nil {
				return 0, fmt.Errorf("read %d bytes back: %w", size, err)
			}
			records := fetches.Records()
			if read = len(records) > 0; read && (len(records) > 1 || !bytes.Equal(records[0].Value, value)) {
				return 0, fmt.Errorf("round %d read other records than it wrote", w.rounds)
			}
		}
	}
	return time.Since(began), nil
}
