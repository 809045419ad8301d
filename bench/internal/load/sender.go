package load

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sys/unix"
)

// A sender is one connection of a Generator. It repeats the script.
type sender struct {
	script         *script
	socket, poller int
	index          int32

	oldest   int // the frame whose reply comes next
	inFlight int
	unsent   int // bytes at the end of the window that the socket has not taken
	blocked  bool

	inbox  []byte
	reader kbin.Reader // a field, because a local would escape to the heap
	floors []int64     // by partition: the lowest offset that the next reply may give
}

func newSender(s *script, poller, index int) (*sender, error) {
	addr, err := netip.ParseAddrPort(s.topic.Addr)
	if err != nil {
		return nil, err
	}
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	err = errors.Join(
		unix.Connect(socket, &unix.SockaddrInet4{Addr: addr.Addr().As4(), Port: int(addr.Port())}),
		unix.SetsockoptInt(socket, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1),
		unix.SetNonblock(socket, true),
		unix.EpollCtl(poller, unix.EPOLL_CTL_ADD, socket, &unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(index)}),
	)
	if err != nil {
		_ = unix.Close(socket)
		return nil, err
	}
	const replyBytesPerBatch, errorTextBytes = 64, 4096
	return &sender{
		script: s, socket: socket, poller: poller, index: int32(index),
		oldest: index * s.frames / s.Connections,
		inbox:  make([]byte, 0, s.InFlight*s.BatchesPerRequest*replyBytesPerBatch+errorTextBytes),
		floors: make([]int64, s.Partitions),
	}, nil
}

// serve takes what one read returns, and refills the window with one write.
func (s *sender) serve(r *run, events uint32) error {
	if events&^unix.EPOLLOUT != 0 {
		if err := s.receive(r.receipt); err != nil {
			return err
		}
	}
	return s.send(r)
}

func (s *sender) send(r *run) error {
	more := int(min(int64(s.script.InFlight-s.inFlight), r.allowed-r.sent))
	r.sent += int64(more)
	s.inFlight += more
	s.unsent += more * s.script.frameBytes
	if s.unsent == 0 {
		return nil
	}
	end := (s.oldest + s.inFlight) * s.script.frameBytes
	n, err := unix.Write(s.socket, s.script.wire[end-s.unsent:end])
	if err != nil && !errors.Is(err, unix.EAGAIN) {
		return fmt.Errorf("write: %w", err)
	}
	s.unsent -= max(n, 0)
	return s.setBlocked(s.unsent > 0)
}

// setBlocked asks to hear of room in the socket only while bytes wait for it.
func (s *sender) setBlocked(blocked bool) error {
	if blocked == s.blocked {
		return nil
	}
	s.blocked = blocked
	event := unix.EpollEvent{Events: unix.EPOLLIN, Fd: s.index}
	if blocked {
		event.Events |= unix.EPOLLOUT
	}
	return unix.EpollCtl(s.poller, unix.EPOLL_CTL_MOD, s.socket, &event)
}

func (s *sender) receive(receipt *Receipt) error {
	n, err := unix.Read(s.socket, s.inbox[len(s.inbox):cap(s.inbox)])
	switch {
	case errors.Is(err, unix.EAGAIN):
		return nil
	case err != nil:
		return fmt.Errorf("read: %w", err)
	case n == 0:
		return errors.New("the broker closed the connection")
	}
	rest := s.inbox[:len(s.inbox)+n]
	for len(rest) >= 4 {
		end := 4 + int(binary.BigEndian.Uint32(rest))
		if end > cap(s.inbox) {
			return fmt.Errorf("a reply of %d bytes is too long to be an acknowledgement", end)
		}
		if end > len(rest) {
			break
		}
		if err := s.acknowledge(rest[4:end], receipt); err != nil {
			return err
		}
		rest = rest[end:]
	}
	s.inbox = append(s.inbox[:0], rest...)
	return nil
}

// acknowledge checks the reply to the oldest request and enters it in the receipt.
func (s *sender) acknowledge(reply []byte, receipt *Receipt) error {
	r := &s.reader
	*r = kbin.Reader{Src: reply}
	if id := r.Int32(); s.inFlight == 0 || int(id) != s.oldest {
		return fmt.Errorf("reply %d is out of order", id)
	}
	kmsg.SkipTags(r)
	if r.CompactArrayLen() != 1 || r.Uuid() != s.script.topic.ID ||
		int(r.CompactArrayLen()) != s.script.BatchesPerRequest {
		return errors.New("a reply does not match its request's topic and partitions")
	}
	for range s.script.BatchesPerRequest {
		if err := s.acknowledgeBatch(receipt); err != nil {
			return err
		}
	}
	s.oldest = (s.oldest + 1) % s.script.frames
	s.inFlight--
	receipt.Requests++
	return nil
}

func (s *sender) acknowledgeBatch(receipt *Receipt) error {
	r := &s.reader
	partition, code, offset := int(r.Int32()), r.Int16(), r.Int64()
	if code != 0 {
		return fmt.Errorf("partition %d: %w", partition, kerr.ErrorForCode(code))
	}
	r.Span(16) // append time and log start offset
	recordErrors := r.CompactArrayLen()
	r.CompactNullableBytes() // error message
	kmsg.SkipTags(r)

	place := partition - s.script.firstPartition(s.oldest)
	switch {
	case !r.Ok() || recordErrors > 0:
		return errors.New("a reply is malformed")
	case place < 0 || place >= s.script.BatchesPerRequest:
		return fmt.Errorf("a reply names partition %d, which its request did not", partition)
	case offset < s.floors[partition]:
		return fmt.Errorf("partition %d: offset %d was given after %d", partition, offset, s.floors[partition]-1)
	}
	records := int64(s.script.RecordsPerBatch)
	s.floors[partition] = offset + records
	receipt.spans[partition].add(offset, records, s.script.checksums[s.oldest*s.script.BatchesPerRequest+place])
	return nil
}
