package shares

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
	"skerry/server/internal/kafka/api"
)

// recordLimitMode is the acquire mode in which MaxRecords is exact.
const recordLimitMode = 1

// shareRequest builds the part that ShareFetch and ShareAcknowledge have in common, and checks the right to the group.
func shareRequest(c *api.Client, group, member *string, epoch int32, renews bool) (share.Request, error) {
	if group == nil || member == nil {
		return share.Request{}, kerr.InvalidRequest
	}
	return share.Request{
		Group: *group, Member: *member, Epoch: epoch, Renews: renews, Connection: c.ConnectionID,
		Principal: c.Principal,
		MayRead:   func(topic string) bool { return c.NeedCached(api.ReadTopic, topic) == nil },
	}, c.NeedCached(api.ReadGroup, *group)
}

func (h *handler) shareAcknowledge(
	ctx context.Context, c *api.Client, req *kmsg.ShareAcknowledgeRequest,
) *kmsg.ShareAcknowledgeResponse {
	r, err := shareRequest(c, req.GroupID, req.MemberID, req.ShareSessionEpoch, req.IsRenewAck)
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			named := share.Named{Partition: share.Partition{TopicID: t.TopicID, Index: p.Partition}}
			for _, ack := range p.AcknowledgementBatches {
				named.Acks = append(named.Acks,
					window.Ack{First: ack.FirstOffset, Last: ack.LastOffset, Types: ack.AcknowledgeTypes})
			}
			r.Named = append(r.Named, named)
		}
	}
	var results []share.Result
	if err == nil {
		results, err = h.shares.Acknowledge(ctx, &r)
	}
	if err != nil {
		return &kmsg.ShareAcknowledgeResponse{ErrorCode: protocol.ErrorCode(err)}
	}
	resp := &kmsg.ShareAcknowledgeResponse{AcquisitionLockTimeoutMillis: h.lockMillis(r.Group)}
	for _, ofTopic := range byTopicID(results) {
		topic := kmsg.ShareAcknowledgeResponseTopic{TopicID: ofTopic[0].TopicID}
		for _, result := range ofTopic {
			topic.Partitions = append(topic.Partitions, kmsg.ShareAcknowledgeResponseTopicPartition{
				Partition: result.Index, ErrorCode: protocol.ErrorCode(result.AckErr),
				ErrorMessage: protocol.ErrorMessage(result.AckErr),
			})
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

func (h *handler) lockMillis(group string) int32 {
	return int32(h.catalog.Group(group).LockDuration.Milliseconds())
}

// byTopicID sorts the results, and groups them by topic.
func byTopicID(results []share.Result) (topics [][]share.Result) {
	slices.SortStableFunc(results, func(a, b share.Result) int { return slices.Compare(a.TopicID[:], b.TopicID[:]) })
	for from := 0; from < len(results); {
		to := from + 1
		for to < len(results) && results[to].TopicID == results[from].TopicID {
			to++
		}
		topics, from = append(topics, results[from:to]), to
	}
	return topics
}

// fetchResponse is a ShareFetch response whose partitions are still in the logs.
type fetchResponse struct {
	kmsg.ShareFetchResponse
	fetched share.Fetched
}

func (h *handler) shareFetch(ctx context.Context, c *api.Client, req *kmsg.ShareFetchRequest) *fetchResponse {
	resp := new(fetchResponse)
	r, err := shareRequest(c, req.GroupID, req.MemberID, req.ShareSessionEpoch, req.IsRenewAck)
	if err == nil && req.IsRenewAck && req.MaxBytes|req.MinBytes|req.MaxRecords|req.MaxWaitMillis != 0 {
		err = kerr.InvalidRequest // a renewal fetches nothing
	}
	if err == nil {
		h.disconnectOnClose(ctx, c)
		allowance, request := c.FetchAllowance(), h.shareFetchRequest(c, r, req)
		request.MaxBytes = min(request.MaxBytes, allowance.Burst())
		resp.fetched, err = h.shares.Fetch(ctx, request)
		resp.ThrottleMillis = throttleShareFetch(c, allowance, resp.fetched.Results)
	}
	resp.ErrorCode = protocol.ErrorCode(err)
	if err == nil {
		resp.AcquisitionLockTimeoutMillis = h.lockMillis(r.Group)
	}
	return resp
}

// disconnectOnClose ends the client's share sessions when its connection ends, unless the broker is stopping.
// A restart must not use up a delivery attempt.
func (h *handler) disconnectOnClose(ctx context.Context, c *api.Client) {
	if c.OnClose != nil {
		return
	}
	c.OnClose = func() {
		if ctx.Err() == nil {
			h.shares.Disconnect(c.ConnectionID)
		}
	}
}

func (h *handler) shareFetchRequest(
	c *api.Client, common share.Request, req *kmsg.ShareFetchRequest,
) *share.FetchRequest {
	r := &share.FetchRequest{
		Request:  common,
		MaxWait:  min(time.Duration(req.MaxWaitMillis)*time.Millisecond, api.MaxFetchWait),
		MaxBytes: min(int(req.MaxBytes), h.settings().FetchMaxBytes), MaxRecords: int64(req.MaxRecords),
		Strict: req.ShareAcquireMode == recordLimitMode, Waiting: c.Release,
	}
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			named := share.Named{Partition: share.Partition{TopicID: t.TopicID, Index: p.Partition}}
			for _, ack := range p.AcknowledgementBatches {
				named.Acks = append(named.Acks,
					window.Ack{First: ack.FirstOffset, Last: ack.LastOffset, Types: ack.AcknowledgeTypes})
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

// Send implements api.Sender. It encodes the response by hand, so that the records are sent without a copy.
func (resp *fetchResponse) Send(c *api.Client, header protocol.RequestHeader) error {
	defer resp.fetched.Release()
	out := encoder{bytes: kbin.AppendInt32(kbin.AppendInt32(c.Reply[:0], 0), header.CorrelationID)}
	out.noTags()
	out.bytes = kbin.AppendInt32(out.bytes, resp.ThrottleMillis)
	out.bytes = kbin.AppendCompactNullableString(kbin.AppendInt16(out.bytes, resp.ErrorCode), nil)
	out.bytes = kbin.AppendInt32(out.bytes, resp.AcquisitionLockTimeoutMillis)
	topics := byTopicID(resp.fetched.Results)
	out.bytes = kbin.AppendCompactArrayLen(out.bytes, len(topics))
	for _, ofTopic := range topics {
		out.bytes = kbin.AppendCompactArrayLen(kbin.AppendUuid(out.bytes, ofTopic[0].TopicID), len(ofTopic))
		for i := range ofTopic {
			out.partition(&ofTopic[i])
			c.NoteError(protocol.ErrorCode(ofTopic[i].Err), protocol.ErrorMessage(ofTopic[i].Err))
			c.NoteError(protocol.ErrorCode(ofTopic[i].AckErr), protocol.ErrorMessage(ofTopic[i].AckErr))
		}
		out.noTags()
	}
	out.bytes = kbin.AppendCompactArrayLen(out.bytes, 0) // no other brokers
	out.noTags()
	binary.BigEndian.PutUint32(out.bytes, uint32(len(out.bytes)-4+out.splicedBytes))
	c.NoteError(resp.ErrorCode, nil)
	c.Reply = out.bytes
	return c.Conn.Send(c.Reply, out.splices)
}

type encoder struct {
	bytes        []byte
	splices      []conn.Splice
	splicedBytes int
}

func (e *encoder) noTags() { e.bytes = append(e.bytes, 0) }

func (e *encoder) partition(r *share.Result) {
	e.bytes = kbin.AppendInt32(e.bytes, r.Index)
	for _, err := range []error{r.Err, r.AckErr} {
		e.bytes = kbin.AppendCompactNullableString(kbin.AppendInt16(e.bytes, protocol.ErrorCode(err)),
			protocol.ErrorMessage(err))
	}
	// the leader and its epoch, which only a redirection sets
	e.bytes = kbin.AppendInt32(kbin.AppendInt32(e.bytes, 0), 0)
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

// throttleShareFetch charges the quota but withholds no records. They are already acquired, so withholding them would
// use up a delivery attempt.
func throttleShareFetch(c *api.Client, allowance quota.Allowance, results []share.Result) (millis int32) {
	bytes := api.FetchResponseBytes
	for i := range results {
		if n := results[i].Bytes(); n > 0 {
			bytes += api.FetchedPartitionBytes + n
		}
	}
	c.Throttled = allowance.Spend(time.Now(), bytes)
	return int32(c.Throttled.Milliseconds())
}
