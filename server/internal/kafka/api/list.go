package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/protocol"
	"skerry/server/internal/kafka/api/longlist"
)

// These limit a List. Only a request that repeats itself should reach them.
const (
	maxListMemoryBytes  = 32 << 20
	maxListEncodedBytes = 256 << 20
	// maxFrameBytes keeps a scaled limit within a frame's 31 bits.
	maxFrameBytes = 1 << 30
)

// A List is a response whose last field is a list of any length.
type List struct {
	*longlist.List
	client *Client
}

// NewList starts a list. The empty response must have its version set.
func (c *Client) NewList(empty kmsg.Response) List {
	limits := longlist.Limits{Memory: c.Scaled(maxListMemoryBytes), Encoded: c.Scaled(maxListEncodedBytes)}
	return List{longlist.New(empty, limits), c}
}

// Add appends the entries of part, a response that has count of them, and counts their error codes.
func (l List) Add(part kmsg.Response, count int) {
	l.client.noteErrors(part)
	l.List.Add(part, count)
}

// Send implements Sender.
func (l List) Send(c *Client, header protocol.RequestHeader) error {
	frame, err := l.Frame(header.CorrelationID)
	if err != nil {
		return err
	}
	c.EndLargeAnswer()
	return c.Conn.SendFrom(frame, l.Memory())
}
