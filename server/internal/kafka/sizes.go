package kafka

import (
	"context"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/semaphore"
)

const (
	// maxListBytes limits a request that lists topics, partitions, groups or rules. It can name every topic,
	// each with the longest name. It follows the memory limit, down to minListBytes.
	maxListBytes, minListBytes = 6 << 20, 4 << 20
	// maxPlainBytes limits one of a few names, each of up to 32,767 bytes.
	maxPlainBytes = 256 << 10
)

// maxRequestBytes is the limit for an API other than Produce.
func (b *Broker) maxRequestBytes(key kmsg.Key) int {
	switch key {
	case kmsg.ApiVersions, kmsg.Heartbeat, kmsg.InitProducerID, kmsg.AddOffsetsToTxn, kmsg.EndTxn, kmsg.ListGroups,
		kmsg.SASLHandshake, kmsg.SASLAuthenticate, kmsg.DescribeCluster, kmsg.DescribeACLs, kmsg.DescribeClientQuotas, kmsg.ListConfigResources:
		return maxPlainBytes
	default:
		return max(minListBytes, min(b.Store.Scale().Of(maxListBytes>>10), maxFrameBytes>>10)<<10)
	}
}

// mayAnswerAtLength reports whether a small request can have an answer as large as the broker's state.
func mayAnswerAtLength(request kmsg.Request, bodyBytes int) bool {
	switch req := request.(type) {
	case *kmsg.OffsetFetchRequest:
		// A consumer that names a few partitions does not queue, as each turn may wait for a commit.
		const fewPartitionsBytes = 1 << 10
		all := len(req.Groups) == 0 && req.Topics == nil
		for i := range req.Groups {
			all = all || req.Groups[i].Topics == nil
		}
		return all || bodyBytes > fewPartitionsBytes
	case *kmsg.MetadataRequest, *kmsg.DescribeTopicPartitionsRequest, *kmsg.DescribeConfigsRequest, *kmsg.ListConfigResourcesRequest,
		*kmsg.DescribeLogDirsRequest, *kmsg.DescribeProducersRequest, *kmsg.ElectLeadersRequest,
		*kmsg.ListGroupsRequest, *kmsg.DescribeGroupsRequest, *kmsg.ConsumerGroupDescribeRequest,
		*kmsg.ShareGroupDescribeRequest, *kmsg.DescribeShareGroupOffsetsRequest,
		*kmsg.ListTransactionsRequest, *kmsg.DescribeTransactionsRequest,
		*kmsg.DescribeACLsRequest, *kmsg.DescribeClientQuotasRequest, *kmsg.DescribeUserSCRAMCredentialsRequest:
		return true
	default:
		return false
	}
}

// answerTurns lets each API build one such answer at a time, as nobody knows its size beforehand.
type answerTurns struct{ byKey sync.Map }

func (t *answerTurns) take(ctx context.Context, key int16) (*semaphore.Weighted, error) {
	stored, _ := t.byKey.LoadOrStore(key, semaphore.NewWeighted(1))
	turn := stored.(*semaphore.Weighted)
	if err := turn.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	return turn, nil
}

func (c *Client) endTurn() {
	if c.turn != nil {
		c.turn.Release(1)
		c.turn = nil
	}
}
