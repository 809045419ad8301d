package fetch

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/protocol"
	"skerry/server/internal/kafka/api"
	"skerry/storage"
)

// These special timestamps stand for places in the log.
const (
	latest                = -1
	earliest              = -2
	maxTimestamp          = -3
	earliestLocal         = -4
	latestTiered          = -5
	earliestPendingUpload = -6
)

var firstVersionOf = map[int64]int16{
	latest: 0, earliest: 0, maxTimestamp: 7, earliestLocal: 8, latestTiered: 9, earliestPendingUpload: 11,
}

var noMatch = storage.TimeMatch{Offset: -1, Timestamp: -1, Epoch: -1}

func (h *offsetHandler) listOffsets(
	ctx context.Context, c *api.Client, req *kmsg.ListOffsetsRequest,
) *kmsg.ListOffsetsResponse {
	mentions := map[partitionKey]int{}
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			mentions[partitionKey{topic: t.Topic, partition: p.Partition}]++
		}
	}
	resp := kmsg.NewPtrListOffsetsResponse()
	for _, t := range req.Topics {
		answers := kmsg.ListOffsetsResponseTopic{Topic: t.Topic}
		topic, denial := h.catalog.Topic(t.Topic), c.Need(api.DescribeTopic, t.Topic)
		for _, p := range t.Partitions {
			match, err := noMatch, cmp.Or[error](denial, kerr.InvalidRequest)
			if denial == nil && mentions[partitionKey{topic: t.Topic, partition: p.Partition}] == 1 {
				match, err = findOffset(ctx, topic.Partition(p.Partition), p, req.Version, req.IsolationLevel)
			}
			answer := kmsg.NewListOffsetsResponseTopicPartition()
			answer.Partition, answer.ErrorCode = p.Partition, protocol.ErrorCode(err)
			answer.Offset, answer.Timestamp, answer.LeaderEpoch = match.Offset, match.Timestamp, match.Epoch
			if match.Offset >= 0 && p.MaxNumOffsets > 0 {
				answer.OldStyleOffsets = []int64{match.Offset}
			}
			answers.Partitions = append(answers.Partitions, answer)
		}
		resp.Topics = append(resp.Topics, answers)
	}
	return resp
}

func findOffset(
	ctx context.Context, log *storage.Log, p kmsg.ListOffsetsRequestTopicPartition, version int16, isolation int8,
) (storage.TimeMatch, error) {
	if first, ok := firstVersionOf[p.Timestamp]; p.Timestamp < 0 && (!ok || version < first) {
		return noMatch, kerr.UnsupportedVersion
	}
	if log == nil {
		return noMatch, kerr.UnknownTopicOrPartition
	}
	bounds := log.Bounds()
	if err := checkLeaderEpoch(p.CurrentLeaderEpoch, bounds); err != nil {
		return noMatch, err
	}
	end := bounds.End
	if isolation == readCommitted {
		end = bounds.Stable
	}
	var match storage.TimeMatch
	var ok bool
	var err error
	switch p.Timestamp {
	case latest:
		return storage.TimeMatch{Offset: end, Timestamp: -1, Epoch: bounds.Epoch}, nil
	case earliest:
		return matchAt(log, bounds.Start), nil
	case earliestLocal, latestTiered, earliestPendingUpload:
		return findTierBoundary(log, p.Timestamp, bounds), nil
	case maxTimestamp:
		match, ok, err = log.FindNewest(ctx)
	default:
		match, ok, err = log.FindByTime(p.Timestamp)
	}
	if !ok || isolation == readCommitted && match.Offset >= end {
		return noMatch, err
	}
	return match, nil
}

func matchAt(log *storage.Log, offset int64) storage.TimeMatch {
	return storage.TimeMatch{Offset: offset, Timestamp: -1, Epoch: log.EpochAt(offset)}
}

func findTierBoundary(log *storage.Log, which int64, bounds storage.Bounds) storage.TimeMatch {
	switch tiers := log.Tiers(); {
	case which == earliestLocal:
		return matchAt(log, tiers.LocalStart)
	case which == latestTiered && tiers.TieredEnd > bounds.Start:
		return matchAt(log, tiers.TieredEnd-1)
	case which == earliestPendingUpload && tiers.Tiered:
		return matchAt(log, tiers.TieredEnd)
	}
	return noMatch
}

func (h *offsetHandler) offsetForLeaderEpoch(
	_ context.Context, c *api.Client, req *kmsg.OffsetForLeaderEpochRequest,
) *kmsg.OffsetForLeaderEpochResponse {
	resp := kmsg.NewPtrOffsetForLeaderEpochResponse()
	for _, t := range req.Topics {
		answers := kmsg.OffsetForLeaderEpochResponseTopic{Topic: t.Topic}
		topic, missing := h.catalog.Topic(t.Topic), error(kerr.UnknownTopicOrPartition)
		if !c.May(api.ActAsBroker, api.TheCluster) {
			topic, missing = c.TopicFor(api.DescribeTopic, t.Topic)
		}
		for _, p := range t.Partitions {
			answer := kmsg.OffsetForLeaderEpochResponseTopicPartition{
				Partition: p.Partition, LeaderEpoch: -1, EndOffset: -1,
			}
			if log := topic.Partition(p.Partition); log == nil {
				answer.ErrorCode = protocol.ErrorCode(missing)
			} else if err := checkLeaderEpoch(p.CurrentLeaderEpoch, log.Bounds()); err != nil {
				answer.ErrorCode = protocol.ErrorCode(err)
			} else {
				answer.LeaderEpoch, answer.EndOffset = log.EpochEnd(p.LeaderEpoch)
			}
			answers.Partitions = append(answers.Partitions, answer)
		}
		resp.Topics = append(resp.Topics, answers)
	}
	return resp
}

// checkLeaderEpoch compares the epoch that a client believes in, if any, with the log's.
func checkLeaderEpoch(believed int32, bounds storage.Bounds) error {
	switch {
	case believed == -1 || believed == bounds.Epoch:
		return nil
	case believed < bounds.Epoch:
		return kerr.FencedLeaderEpoch
	default:
		return kerr.UnknownLeaderEpoch
	}
}
