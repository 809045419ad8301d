package load

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// stallTimeout is how long a broker may make no progress before a load gives up.
const stallTimeout = time.Minute

// client sends one request at a time, at the flexible version set in it.
type client struct {
	conn    net.Conn
	release func() bool
	buffer  []byte
}

// dial opens a connection that is closed when ctx ends.
func dial(ctx context.Context, addr string) (*client, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	return &client{conn: conn, release: context.AfterFunc(ctx, func() { _ = conn.Close() })}, nil
}

func (c *client) close() {
	c.release()
	_ = c.conn.Close()
}

// call fills resp, whose byte slices are valid until the next call.
func (c *client) call(req kmsg.Request, resp kmsg.Response) error {
	body, err := c.exchange(formatter.AppendRequest(c.buffer[:0], req, 0))
	if err != nil {
		return fmt.Errorf("%s: %w", kmsg.NameForKey(req.Key()), err)
	}
	header := kbin.Reader{Src: body}
	header.Int32()
	kmsg.SkipTags(&header)
	resp.SetVersion(req.GetVersion())
	return resp.ReadFrom(header.Src)
}

func (c *client) exchange(frame []byte) ([]byte, error) {
	if err := c.conn.SetDeadline(time.Now().Add(stallTimeout)); err != nil {
		return nil, err
	}
	if _, err := c.conn.Write(frame); err != nil {
		return nil, err
	}
	var prefix [4]byte
	if _, err := io.ReadFull(c.conn, prefix[:]); err != nil {
		return nil, err
	}
	size := int(binary.BigEndian.Uint32(prefix[:]))
	c.buffer = slices.Grow(frame[:0], size)[:size]
	_, err := io.ReadFull(c.conn, c.buffer)
	return c.buffer, err
}

// callOnce makes a call on a connection of its own.
func callOnce(ctx context.Context, addr string, req kmsg.Request, resp kmsg.Response) error {
	c, err := dial(ctx, addr)
	if err != nil {
		return err
	}
	defer c.close()
	return c.call(req, resp)
}

// Sleep waits for d, or until ctx ends.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}
