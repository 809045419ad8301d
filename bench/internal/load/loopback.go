package load

import (
	"bufio"
	"context"
	"encoding/binary"
	"net"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Loopback runs a load against a server that acknowledges requests unread and
// stores nothing. The result is what the sockets and the generator allow.
func Loopback(ctx context.Context, shape Shape, limit Limit) (*Receipt, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	var servers sync.WaitGroup
	defer servers.Wait()
	defer listener.Close()
	servers.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			servers.Go(func() { acknowledgeUnread(conn, shape) })
		}
	})
	g, err := Connect(Topic{Addr: listener.Addr().String(), Name: "loopback"}, shape)
	if err != nil {
		return nil, err
	}
	defer g.Close()
	return g.Run(ctx, limit)
}

// acknowledgeUnread serves until the connection fails, which its sender reports.
func acknowledgeUnread(conn net.Conn, shape Shape) {
	defer conn.Close()
	const correlationIDAt, headBytes = 8, 12
	in := bufio.NewReaderSize(conn, 256<<10)
	partitions := make([]kmsg.ProduceResponseTopicPartition, shape.BatchesPerRequest)
	resp := kmsg.ProduceResponse{Version: produceVersion, Topics: []kmsg.ProduceResponseTopic{{Partitions: partitions}}}
	for i := range partitions {
		partitions[i].Default()
	}
	var out []byte
	for offset := int64(0); ; offset += int64(shape.RecordsPerBatch) {
		head, err := in.Peek(headBytes)
		if err != nil {
			return
		}
		size, frame := 4+int(binary.BigEndian.Uint32(head)), binary.BigEndian.Uint32(head[correlationIDAt:])
		if _, err := in.Discard(size); err != nil {
			return
		}
		for i := range partitions {
			partitions[i].Partition, partitions[i].BaseOffset = int32(shape.firstPartition(int(frame))+i), offset
		}
		out = appendReply(out, frame, &resp)
		if in.Buffered() < size {
			if _, err := conn.Write(out); err != nil {
				return
			}
			out = out[:0]
		}
	}
}

func appendReply(out []byte, correlationID uint32, resp kmsg.Response) []byte {
	start := len(out)
	out = binary.BigEndian.AppendUint32(append(out, 0, 0, 0, 0), correlationID)
	out = resp.AppendTo(append(out, 0)) // after the header's empty tags
	binary.BigEndian.PutUint32(out[start:], uint32(len(out)-start-4))
	return out
}
