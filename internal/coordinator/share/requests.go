package share

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/catalog"
	"skerry/internal/coordinator/share/membership"
	"skerry/internal/coordinator/share/session"
	"skerry/internal/coordinator/share/window"
	"skerry/protocol"
	"skerry/storage"
)

// A Request is what ShareFetch and ShareAcknowledge have in common.
type Request struct {
	Group, Member string
	Epoch         int32
	// The session that the request opens ends with its connection, and is hidden from other principals.
	Connection uint64
	Principal  string
	// MayRead says whether the client is allowed a topic.
	MayRead func(topic string) bool

	Named  []Named
	Renews bool // whether it may renew locks
}

// Named is a partition in a request, with any acknowledgements.
type Named struct {
	Partition
	Acks []window.Ack
}

// A Result is one partition of an answer.
type Result struct {
	Partition
	Err, AckErr error
	Acquired    []window.Acquired
	// The acquired records are in one of these: the partition's own batches, or copies of delayed records.
	Records []storage.Records
	Copies  []byte
}

// Bytes is the size of the result's batches.
func (r *Result) Bytes() int {
	size := len(r.Copies)
	for _, records := range r.Records {
		size += records.Len()
	}
	return size
}

func (r *Request) key() session.Key { return session.Key{Group: r.Group, Member: r.Member} }

func (r *Request) check() error {
	if r.Group == "" || r.Member == "" || max(len(r.Group), len(r.Member)) > membership.MaxIDBytes {
		return protocol.Errorf(kerr.InvalidRequest, "The ids of the group and the member must have 1 to %d bytes.",
			membership.MaxIDBytes)
	}
	return nil
}

// Acknowledge answers a ShareAcknowledge request, once its effect is durable.
func (c *Coordinator) Acknowledge(ctx context.Context, r *Request) ([]Result, error) {
	if err := r.check(); err != nil {
		return nil, err
	}
	if r.Epoch == session.OpenEpoch {
		return nil, kerr.InvalidShareSessionEpoch
	}
	err := c.duringWrite(func(time.Time) error {
		_, err := c.sessions.Advance(r.key(), r.Principal, r.Epoch)
		return err
	})
	if err != nil {
		return nil, err
	}
	var seq storage.Seq
	var results []Result
	for _, n := range r.Named {
		if len(n.Acks) > 0 {
			results = append(results, Result{Partition: n.Partition, AckErr: c.acknowledge(r, n, &seq)})
		}
	}
	if r.Epoch == session.CloseEpoch {
		seq = max(seq, c.abandon(r.key()))
	}
	return results, c.awaitDurable(ctx, seq)
}

func (c *Coordinator) awaitDurable(ctx context.Context, seq storage.Seq) error {
	if c.store.Wait(ctx, seq) != nil {
		return kerr.RequestTimedOut // the outcome is unknown
	}
	return nil
}

// acknowledge applies all of a partition's acknowledgements or none, and raises seq to their commit.
func (c *Coordinator) acknowledge(r *Request, n Named, seq *storage.Seq) error {
	if !wellFormed(n.Acks, r.Renews) {
		return kerr.InvalidRequest
	}
	if _, err := c.topicOf(r, n.Partition); err != nil {
		return err
	}
	q := c.lookUp(r.Group, n.Partition)
	if q == nil {
		return kerr.UnknownTopicOrPartition
	}
	stored, err := q.update(func(s *state, _ *storage.Change) error {
		return s.window.Acknowledge(c.now(), policyOf(q.settings()), r.Member, n.Acks)
	})
	if refused, is := errors.AsType[refusedError](err); is {
		return c.shell.Unavailable(refused.error)
	}
	*seq = max(*seq, stored)
	return err
}

func wellFormed(acks []window.Ack, renews bool) bool {
	next := int64(0)
	for _, ack := range acks {
		if ack.First < next || ack.Last < ack.First || ack.Last == math.MaxInt64 {
			return false
		}
		if n := int64(len(ack.Types)); n != 1 && n != ack.Last-ack.First+1 {
			return false
		}
		if slices.ContainsFunc(ack.Types, func(t int8) bool {
			return t < window.Gap || t > window.Renew || t == window.Renew && !renews
		}) {
			return false
		}
		next = ack.Last + 1
	}
	return true
}

// topicOf returns the topic of a partition that exists and that the client may read.
func (c *Coordinator) topicOf(r *Request, p Partition) (*catalog.Topic, error) {
	switch topic := c.topics.TopicByID(p.TopicID); {
	case topic == nil:
		return nil, kerr.UnknownTopicID
	case !r.MayRead(topic.Name):
		return nil, kerr.TopicAuthorizationFailed
	case topic.Partition(p.Index) == nil:
		return nil, kerr.UnknownTopicOrPartition
	default:
		return topic, nil
	}
}

// Disconnect ends the sessions of a connection, and releases what their members hold.
func (c *Coordinator) Disconnect(connection uint64) {
	c.mu.LockDuringWrite()
	ended := c.sessions.Disconnect(connection)
	c.mu.Unlock()
	for _, key := range ended {
		c.abandon(key)
	}
}

// errUnchanged cancels an update that has changed nothing.
var errUnchanged = errors.New("nothing has changed")

// abandon releases all that a member holds. What storage refuses is left to time out.
func (c *Coordinator) abandon(key session.Key) (seq storage.Seq) {
	for _, q := range c.queuesOf(key.Group) {
		stored, _ := q.update(func(s *state, _ *storage.Change) error {
			if !s.window.Abandon(c.now(), policyOf(q.settings()), key.Member) {
				return errUnchanged
			}
			return nil
		})
		seq = max(seq, stored)
	}
	return seq
}

func (c *Coordinator) queuesOf(group string) []*queue {
	c.mu.LockDuringWrite()
	defer c.mu.Unlock()
	return c.groups.ofGroup(group)
}
