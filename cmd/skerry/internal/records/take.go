package records

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/twmb/franz-go/pkg/kgo"

	"skerry/cmd/skerry/internal/client"
	"skerry/cmd/skerry/internal/display"
)

// TakeOptions says what to take from a share group, and what to answer for each record.
type TakeOptions struct {
	Format
	Group  string
	Topics []string
	Count  int // stop after this many records; 0 for no limit
	Answer kgo.AckStatus
}

// Take prints records as a member of a share group, and acknowledges each only once it is printed. It acquires one
// record at a time, so that it does not raise the delivery count of records that it will not print.
func Take(ctx context.Context, broker *client.Client, out io.Writer, o TakeOptions) error {
	if err := broker.Retry(ctx, func(ctx context.Context) error { return o.check(ctx, broker) }); err != nil {
		return err
	}
	refusals := make(chan error, 1)
	kafka, err := broker.NewKafkaClient(
		kgo.ShareGroup(o.Group), kgo.ConsumeTopics(o.Topics...), kgo.ShareMaxRecords(1), kgo.ShareMaxRecordsStrict(),
		kgo.FetchMaxWait(maxQuietTime/4),
		kgo.ShareAckCallback(func(_ *kgo.Client, results kgo.ShareAckResults) {
			if err := results.Error(); err != nil && len(refusals) == 0 {
				refusals <- err
			}
		}))
	if err != nil {
		return err
	}
	defer kafka.Close()
	w, terminal := bufio.NewWriter(out), display.IsTerminal(out)
	for printed := 0; o.Count == 0 || printed < o.Count; {
		fetches := kafka.PollRecords(ctx, 1)
		if ctx.Err() != nil {
			return nil // the only way to end it without a count
		}
		for _, failure := range fetches.Errors() {
			if !isTransient(failure.Err) {
				return client.FetchError(failure.Topic, failure.Err)
			}
		}
		for _, r := range fetches.Records() {
			if err := errors.Join(o.write(w, r, terminal), w.Flush(), awaitDelivery(ctx, out)); err != nil {
				r.Ack(kgo.AckRelease)
				return err
			}
			r.Ack(o.Answer)
			printed++
		}
		if err := kafka.FlushAcks(context.WithoutCancel(ctx)); err != nil {
			return err
		}
		if len(refusals) > 0 {
			return <-refusals
		}
	}
	return nil
}

// check finds the mistakes for which the Kafka client would retry for ever.
func (o TakeOptions) check(ctx context.Context, broker *client.Client) error {
	switch _, err := broker.DescribeGroup(ctx, o.Group); {
	case err == nil:
		return fmt.Errorf("%q is a consumer group, not a share group", o.Group)
	case client.IsRetriable(err):
		return err
	}
	_, err := broker.Spans(ctx, o.Topics, client.Latest, "")
	return err
}
