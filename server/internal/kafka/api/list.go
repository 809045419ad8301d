package kafka

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/protocol"
	"skerry/server/internal/kafka/longlist"
)

// These limit an answer that is as long as the broker's state. Only a request that repeats itself should reach them.
const (
	maxListMemoryBytes  = 32 << 20
	maxListEncodedBytes = 256 << 20
	// maxFrameBytes keeps a scaled limit within a frame's 31 bits.
	maxFrameBytes = 1 << 30
)

// groupsAtOnce are described under one hold of their coordinator's lock.
const groupsAtOnce = 1000

// A listAnswer is a response whose last field is a list of any length.
type listAnswer struct {
	*longlist.List
	client *Client
}

func (b *Broker) newList(c *Client, empty kmsg.Response) listAnswer {
	limits := longlist.Limits{Memory: b.scaled(maxListMemoryBytes), Encoded: b.scaled(maxListEncodedBytes)}
	return listAnswer{longlist.New(empty, limits), c}
}

// scaled raises a limit on requests or answers along with those on the state that they name.
func (b *Broker) scaled(limit int) int {
	const unit = 1 << 10 // The product may not fit in 32 bits.
	return int(min(int64(limit)*int64(max(b.Store.Scale().Of(unit), unit))/unit, maxFrameBytes))
}

func (l listAnswer) add(part kmsg.Response, count int) {
	l.client.responded(part)
	l.Add(part, count)
}

func (s *session) sendList(header protocol.RequestHeader, list listAnswer) error {
	frame, err := list.Frame(header.CorrelationID)
	if err != nil {
		return err
	}
	s.client.endTurn()
	return s.conn.SendFrom(frame, list.Memory())
}

// describeInTurns passes the entries for ids to add, for as long as the list has room, and returns the ids that are left.
// Where describe runs out of its budget it refuses groups, which then begin the next turn.
func describeInTurns[Group any](
	list listAnswer, ids []string, describe func([]string) ([]Group, error), code func(Group) int16, add func(Group),
) (left []string, err error) {
	for len(ids) > 0 {
		groups, err := describe(ids[:min(len(ids), groupsAtOnce)])
		if err != nil {
			return ids, err
		}
		for i, g := range groups {
			if list.Full() {
				return ids, kerr.InvalidRequest
			}
			if i > 0 && code(g) == kerr.InvalidRequest.Code {
				break
			}
			add(g)
			ids = ids[1:]
		}
	}
	return nil, nil
}
