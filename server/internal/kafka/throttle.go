package kafka

import (
	"context"
	"fmt"
	"time"

	"skerry/internal/auth/quota"
	"skerry/internal/coordinator/share"
	"skerry/protocol"
)

// What a request's header takes besides its client id, and about what a Fetch response takes besides its records.
const (
	headerBytes           = 10
	fetchResponseBytes    = 16
	fetchedPartitionBytes = 48
)

const firstFlexibleProduce = 9

func (b *Broker) allowance(c *Client, direction quota.Direction) quota.Allowance {
	return b.Quotas.Throttle(direction).For(c.Principal, c.ID)
}

// throttleProduce counts a whole request, before any of a streamed one is read.
func (s *session) throttleProduce(now time.Time, header protocol.RequestHeader, body []byte) {
	bytes := headerBytes + len(header.ClientID) + len(body) + s.conn.Unread()
	if header.Version >= firstFlexibleProduce {
		bytes++ // the header's tags
	}
	s.ChargeProduce(&s.client.Caller, now, bytes)
}

// throttleFetch reports whether what was found may be sent. As in Kafka, a client that is over its quota gets nothing.
func throttleFetch(f *fetching) (delay time.Duration, granted bool) {
	if f.allowance == (quota.Allowance{}) {
		return 0, true
	}
	bytes := fetchResponseBytes
	for i := range f.found {
		if n := f.found[i].RecordBytes; n > 0 {
			bytes += fetchedPartitionBytes + n
		}
	}
	return f.allowance.Offer(time.Now(), bytes)
}

// throttleShareFetch holds nothing back, since the records are acquired by now and would use up a delivery.
func (c *Client) throttleShareFetch(allowance quota.Allowance, results []share.Result) (millis int32) {
	bytes := fetchResponseBytes
	for i := range results {
		if n := results[i].Bytes(); n > 0 {
			bytes += fetchedPartitionBytes + n
		}
	}
	c.Throttled = allowance.Spend(time.Now(), bytes)
	return int32(c.Throttled.Milliseconds())
}

// mute sends the replies that are owed, and then reads nothing until the client's throttle time is over.
// It holds no shared memory meanwhile. As in Kafka, the wait counts as idleness.
func (s *session) mute(ctx context.Context) error {
	delay, idle := s.client.Throttled, s.settings().ConnectionMaxIdle
	s.client.Throttled = 0
	timer := time.NewTimer(min(delay, idle))
	defer timer.Stop()
	s.conn.Release()
	if err := s.conn.Drain(); err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-timer.C:
	}
	if delay > idle {
		return fmt.Errorf("its quota throttles it for %v, which is longer than connections.max.idle.ms", delay)
	}
	return nil
}
