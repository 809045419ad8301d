package kafka

import (
	"context"
	"encoding/binary"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/protocol"
	"skerry/server/internal/conn"
)

const (
	sizeBytes = 4
	// minFrameBytes holds a key, a version, a correlation id and a null client id.
	minFrameBytes = 10
	// cheapBytes is the size up to which a request is unlikely to wait for memory while it is decoded.
	cheapBytes = 64 << 10
)

// A frameHandler answers the frames of one connection. An error closes the connection.
type frameHandler interface {
	// accept judges a frame by its first bytes, before memory is spent on it. It reports whether handle needs the
	// whole frame.
	accept(key, version int16, size int) (whole bool, err error)
	// handle answers a request. If the frame is not whole, body is its start and the connection has the remainder.
	handle(ctx context.Context, header protocol.RequestHeader, body []byte) error
}

// serveFrame reads one Kafka request, and passes it to the handler.
func serveFrame(ctx context.Context, c *conn.Conn, h frameHandler) error {
	prefix, err := c.Peek(sizeBytes)
	if err != nil {
		return err
	}
	size := int(int32(binary.BigEndian.Uint32(prefix)))
	if size < minFrameBytes {
		return fmt.Errorf("a frame of %d bytes is not a Kafka request", size)
	}
	c.Discard(sizeBytes)
	if prefix, err = c.Peek(4); err != nil {
		return err
	}
	key, version := int16(binary.BigEndian.Uint16(prefix)), int16(binary.BigEndian.Uint16(prefix[2:]))
	whole, err := h.accept(key, version, size)
	if err != nil {
		return err
	}
	head, err := c.ReadHead(size)
	if err != nil {
		return err
	}
	header, body, err := protocol.ParseRequestHeader(head)
	if err == nil && whole && c.Unread() > 0 {
		body, err = c.ReadRest(body, key != int16(kmsg.Produce) && size > cheapBytes)
	}
	if err != nil {
		return err
	}
	return h.handle(ctx, header, body)
}

// readToken reads a SASL frame that has no Kafka header. The result is valid until the next read.
func readToken(c *conn.Conn) ([]byte, error) {
	prefix, err := c.Peek(sizeBytes)
	if err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(prefix)
	if size > conn.MaxLoginFrame {
		return nil, fmt.Errorf("a SASL token of %d bytes is over the limit of %d", size, conn.MaxLoginFrame)
	}
	c.Discard(sizeBytes)
	return c.ReadHead(int(size))
}
