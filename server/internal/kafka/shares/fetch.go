package kafka

import (
	"context"
	"encoding/binary"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/auth/quota"
	"skerry/internal/coordinator/share"
	"skerry/internal/coordinator/share/window"
	"skerry/protocol"
	"skerry/server/internal/conn"
)

// recordLimitMode is the acquire mode in which MaxRecords is exact.
const recordLimitMode = 1

// shareRequest checks the client's right to the group.
func (c *Client) shareRequest(group, member *string, epoch int32, renews bool) (share.Request, error) {
	if group == nil || member == nil {
		return share.Request{}, kerr.InvalidRequest
	}
	return share.Request{
		Group: *group, Member: *member, Epoch: epoch, Renews: renews, Connection: c.connection, Principal: c.Principal,
		MayRead: func(topic string) bool { return c.NeedCached(readTopic, topic) == nil },
	}, c.NeedCached(readGroup, *group)
}

// Close implements io.Closer, by which a handler hears that its connection has ended.
func (s *session) Close() error {
	if s.client.shutdown == nil {
		return nil
	}
	select {
	case <-s.client.shutdown: // a restart must not use up an attempt
	default:
		s.Shares.Disconnect(s.client.connection)
	}
	return nil
}

func (b *Broker) shareAcknowledge(ctx context.Context, c *Client, req *kmsg.ShareAcknowledgeRequest) *kmsg.ShareAcknowledgeResponse {
	r, err := c.shareRequest(req.GroupID, req.MemberID, req.ShareSessionEpoch, req.IsRenewAck)
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			named := share.Named{Partition: share.Partition{TopicID: t.TopicID, Index: p.Partition}}
			for _, ack := range p.AcknowledgementBatches {
				named.Acks = append(named.Acks, window.Ack{First: ack.FirstOffset, Last: ack.LastOffset, Types: ack.AcknowledgeTypes})
			}
			r.Named = append(r.Named, named)
		}
	}
	var results []share.Result
	if err == nil {
		results, err = b.Shares.Acknowledge(ctx, &r)
	}
	if err != nil {
		return &kmsg.ShareAcknowledgeResponse{ErrorCode: protocol.ErrorCode(err)}
	}
	resp := &kmsg.ShareAcknowledgeResponse{AcquisitionLockTimeoutMillis: b.lockMillis(r.Group)}
	for _, run := range byTopicID(results) {
		topic := kmsg.ShareAcknowledgeResponseTopic{TopicID: run[0].TopicID}
		for _, result := range run {
			topic.Partitions = append(topic.Partitions, kmsg.ShareAcknowledgeResponseTopicPartition{
				Partition: result.Index, ErrorCode: protocol.ErrorCode(result.AckErr), ErrorMessage: protocol.ErrorMessage(result.AckErr),
			})
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

func (b *Broker) lockMillis(group string) int32 {
	return int32(b.Catalog.Group(group).LockDuration.Milliseconds())
}

// byTopicID sorts the results, and returns each topic's.
func byTopicID(results []share.Result) (runs [][]share.Result) {
	slices.SortStableFunc(results, func(a, b share.Result) int { return slices.Compare(a.TopicID[:], b.TopicID[:]) })
	for from := 0; from < len(results); {
		to := from + 1
		for to < len(results) && results[to].TopicID == results[from].TopicID {
			to++
		}
		runs, from = append(runs, results[from:to]), to
	}
	return runs
}

// shareFetched is a ShareFetch response whose partitions are still in the logs.
type shareFetched struct {
	kmsg.ShareFetchResponse
	fetched share.Fetched
}

func (b *Broker) shareFetch(ctx context.Context, c *Client, req *kmsg.ShareFetchRequest) *shareFetched {
	resp := new(shareFetched)
	r, err := c.shareRequest(req.GroupID, req.MemberID, req.ShareSessionEpoch, req.IsRenewAck)
	if err == nil && req.IsRenewAck && req.MaxBytes|req.MinBytes|req.MaxRecords|req.MaxWaitMillis != 0 {
		err = kerr.InvalidRequest // a renewal fetches nothing
	}
	if err == nil {
		c.shutdown = ctx.Done()
		allowance, fetch := b.allowance(c, quota.Fetch), b.shareFetchRequest(c, r, req)
		fetch.MaxBytes = min(fetch.MaxBytes, allowance.Burst())
		resp.fetched, err = b.Shares.Fetch(ctx, fetch)
		resp.ThrottleMillis = c.throttleShareFetch(allowance, resp.fetched.Results)
	}
	if resp.ErrorCode = protocol.ErrorCode(err); err == nil {
		resp.AcquisitionLockTimeoutMillis = b.lockMillis(r.Group)
	}
	return resp
}

func (b *Broker) shareFetchRequest(c *Client, common share.Request, req *kmsg.ShareFetchRequest) *share.FetchRequest {
	r := &share.FetchRequest{
		Request:  common,
		MaxWait:  min(time.Duration(req.MaxWaitMillis)*time.Millisecond, maxFetchWait),
		MaxBytes: min(int(req.MaxBytes), b.settings().FetchMaxBytes), MaxRecords: int64(req.MaxRecords),
		Strict: req.ShareAcquireMode == recordLimitMode, Waiting: c.release,
	}
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			named := share.Named{Partition: share.Partition{TopicID: t.TopicID, Index: p.Partition}}
			for _, ack := range p.AcknowledgementBatches {
				named.Acks = append(named.Acks, window.Ack{First: ack.FirstOffset, Last: ack.LastOffset, Types: ack.AcknowledgeTypes})
			}
			r.Named = append(r.Named, named)
		}
	}
	for _, t := range req.ForgottenTopicsData {
		for _, index := range t.Partitions {
			r.Forgotten = append(r.Forgotten, share.Partition{TopicID: t.TopicID, Index: index})
		}
	}
	return r
}

// sendShareFetched writes the response by hand, so that its records leave as those of a Fetch do.
func (s *session) sendShareFetched(header protocol.RequestHeader, resp *shareFetched) error {
	defer resp.fetched.Release()
	out := shareFetchEncoder{bytes: kbin.AppendInt32(kbin.AppendInt32(s.reply[:0], 0), header.CorrelationID)}
	out.noTags()
	out.bytes = kbin.AppendInt32(out.bytes, resp.ThrottleMillis)
	out.bytes = kbin.AppendCompactNullableString(kbin.AppendInt16(out.bytes, resp.ErrorCode), nil)
	out.bytes = kbin.AppendInt32(out.bytes, resp.AcquisitionLockTimeoutMillis)
	topics := byTopicID(resp.fetched.Results)
	out.bytes = kbin.AppendCompactArrayLen(out.bytes, len(topics))
	for _, run := range topics {
		out.bytes = kbin.AppendCompactArrayLen(kbin.AppendUuid(out.bytes, run[0].TopicID), len(run))
		for i := range run {
			out.partition(&run[i])
			s.answered(protocol.ErrorCode(run[i].Err), protocol.ErrorMessage(run[i].Err))
			s.answered(protocol.ErrorCode(run[i].AckErr), protocol.ErrorMessage(run[i].AckErr))
		}
		out.noTags()
	}
	out.bytes = kbin.AppendCompactArrayLen(out.bytes, 0) // no other brokers
	out.noTags()
	binary.BigEndian.PutUint32(out.bytes, uint32(len(out.bytes)-4+out.splicedBytes))
	s.answered(resp.ErrorCode, nil)
	s.reply = out.bytes
	return s.conn.Send(s.reply, out.splices)
}

type shareFetchEncoder struct {
	bytes        []byte
	splices      []conn.Splice
	splicedBytes int
}

func (e *shareFetchEncoder) noTags() { e.bytes = append(e.bytes, 0) }

func (e *shareFetchEncoder) partition(r *share.Result) {
	e.bytes = kbin.AppendInt32(e.bytes, r.Index)
	for _, err := range []error{r.Err, r.AckErr} {
		e.bytes = kbin.AppendCompactNullableString(kbin.AppendInt16(e.bytes, protocol.ErrorCode(err)), protocol.ErrorMessage(err))
	}
	e.bytes = kbin.AppendInt32(kbin.AppendInt32(e.bytes, 0), 0) // the leader and its epoch, which only a redirection sets
	e.noTags()
	e.bytes = append(kbin.AppendCompactArrayLen(e.bytes, r.Bytes()), r.Copies...)
	for _, records := range r.Records {
		e.splices = append(e.splices, conn.Splice{At: len(e.bytes), Records: records})
		e.splicedBytes += records.Len()
	}
	e.bytes = kbin.AppendCompactArrayLen(e.bytes, len(r.Acquired))
	for _, a := range r.Acquired {
		e.bytes = kbin.AppendInt16(kbin.AppendInt64(kbin.AppendInt64(e.bytes, a.First), a.Last), a.Deliveries)
		e.noTags()
	}
	e.noTags()
}
