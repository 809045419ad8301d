package launch

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"net/netip"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sys/unix"
)

// A Port is a loopback port that the kernel gives to nobody else.
//
// Its socket is bound but never listens. With SO_REUSEADDR, which Go and Java
// both set, a broker can still listen there, while neither another launcher
// nor an outgoing connection takes the port when the broker is down.
type Port struct {
	Addr   string
	socket *os.File // closed by the garbage collector
}

// ReservePort picks a free port, which stays reserved while the Port is reachable.
func ReservePort() (Port, error) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return Port{}, err
	}
	socket := os.NewFile(uintptr(fd), "reserved port")
	loopback := [4]byte{127, 0, 0, 1}
	if err := unix.Bind(fd, &unix.SockaddrInet4{Addr: loopback}); err != nil {
		return Port{}, err
	}
	if err := unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1); err != nil {
		return Port{}, err
	}
	bound, err := unix.Getsockname(fd)
	if err != nil {
		return Port{}, err
	}
	addr := netip.AddrPortFrom(netip.AddrFrom4(loopback), uint16(bound.(*unix.SockaddrInet4).Port))
	return Port{addr.String(), socket}, nil
}

// listsBroker reports whether addr answers a Metadata request with a broker.
// It uses a bare connection, since a client's back-off would blur StartedIn.
func listsBroker(ctx context.Context, addr string) bool {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return false
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })()

	req := &kmsg.MetadataRequest{Version: 1, Topics: []kmsg.MetadataRequestTopic{}}
	if _, err := conn.Write(kmsg.NewRequestFormatter().AppendRequest(nil, req, 1)); err != nil {
		return false
	}
	var header struct{ Size, CorrelationID int32 }
	if err := binary.Read(conn, binary.BigEndian, &header); err != nil {
		return false
	}
	body, err := io.ReadAll(io.LimitReader(conn, int64(header.Size)-4))
	resp := kmsg.MetadataResponse{Version: req.Version}
	return err == nil && resp.ReadFrom(body) == nil && len(resp.Brokers) > 0
}
