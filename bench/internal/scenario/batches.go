package scenario

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/bench/internal/load"
	"skerry/bench/internal/report"
)

// The growth cases in this file send one batch that is small on the wire and large once it is decompressed. A case's
// size is the number of records in the batch.
var (
	forwardGrowth = growthCase{name: report.Forward, usual: 20_000, forwards: true, runLoad: (*site).forwardBatch}
	delayGrowth   = growthCase{name: report.Delay, usual: 20_000, runLoad: (*site).delayBatch}
)

const (
	batchTopic      = "batch"
	batchValueBytes = 1000
)

func (s *site) forwardBatch(ctx context.Context) error {
	topic, err := load.CreateTopic(ctx, s.Addr, batchTopic, 1, nil)
	if err != nil {
		return err
	}
	if err := s.measureBatch(ctx, topic, "skerry_forward_sent_records_total"); err != nil {
		return err
	}
	records, err := s.upstream.metric(ctx, "skerry_produced_records_total")
	if err != nil {
		return err
	}
	if records < float64(s.size) { // its positions are records too
		return fmt.Errorf("the upstream has %.0f of %d records", records, s.size)
	}
	bytes, err := s.upstream.metric(ctx, "skerry_produced_bytes_total")
	s.figures[report.Forwarded] = bytes / 1e6
	return err
}

func (s *site) delayBatch(ctx context.Context) error {
	topic, err := load.CreateTopic(ctx, s.Addr, batchTopic, 1, nil)
	if err != nil {
		return err
	}
	workers, err := load.JoinWorkers(ctx, topic, 1)
	if err != nil {
		return err
	}
	defer workers.Close()
	if err := workers.Begin(); err != nil {
		return err
	}
	delay := kmsg.Header{Key: "skerry-delay", Value: []byte("1d")}
	return s.measureBatch(ctx, topic, "skerry_queue_delayed_records", delay)
}

// measureBatch sends the batch, and waits until a metric has counted all its records.
func (s *site) measureBatch(ctx context.Context, topic load.Topic, metric string, headers ...kmsg.Header) error {
	s.figures[report.Size] = float64(s.size) * batchValueBytes / 1e6
	batch, err := load.CompressedBatch(s.size, batchValueBytes, headers...)
	if err != nil {
		return err
	}
	_, err = s.measureWork(ctx, func() error {
		if _, err := topic.Send(ctx, batch); err != nil {
			return err
		}
		return s.await(ctx, metric+" to count the batch", func() (bool, error) {
			counted, err := s.metric(ctx, metric)
			return counted == float64(s.size), err
		})
	})
	if err != nil {
		return err
	}
	return s.recordPeak()
}
