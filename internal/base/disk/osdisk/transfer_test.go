package osdisk

import (
	"errors"
	"io"
	"testing"

	"golang.org/x/sys/unix"

	"skerry/internal/base/disk/vfs"
)

func newTransfer(kind vfs.Kind, buffers ...[]byte) *transfer {
	t := &transfer{kind: kind}
	t.begin(&vfs.Op{Kind: kind, File: &file{disk: &Disk{}}, Offset: 1000, Buffers: buffers})
	return t
}

func TestShortTransferContinuesWithJoinedBuffers(t *testing.T) {
	memory := make([]byte, 100)
	write := newTransfer(vfs.OpWriteDurable, memory[:10], memory[10:20], nil, memory[20:30], memory[50:60])
	for _, want := range []struct{ start, length, vectors, result int }{
		{0, 30, 2, 15},
		{15, 15, 2, -int(unix.EINTR)},
		{15, 15, 2, -int(unix.EAGAIN)},
		{15, 15, 2, -int(unix.ECANCELED)},
		{15, 15, 2, 16},
		{51, 9, 1, 9},
	} {
		c := write.next()
		if first := c.vectors[0]; first.Base != &memory[want.start] || int(first.Len) != want.length ||
			len(c.vectors) != want.vectors || c.offset != 1000+write.done || c.flags != unix.RWF_DSYNC {
			t.Fatalf("got %+v, want %+v", c, want)
		}
		if over := write.advance(want.result); over != (want.start == 51) || write.err != nil {
			t.Fatalf("after %+v: over is %v, error %v", want, over, write.err)
		}
	}
}

func TestRealErrorsAreFinal(t *testing.T) {
	for result, want := range map[int]error{
		-int(unix.EIO): unix.EIO, -int(unix.ENOSPC): unix.ENOSPC, 0: io.ErrShortWrite,
	} {
		write := newTransfer(vfs.OpWriteDurable, make([]byte, 10))
		if over := write.advance(result); !over || !errors.Is(write.err, want) {
			t.Errorf("result %d: over is %v, error %v", result, over, write.err)
		}
	}
}

// stuckBackend takes transfers and never completes them.
type stuckBackend struct{ taken []*transfer }

func (b *stuckBackend) queue(t *transfer) { b.taken = append(b.taken, t) }
func (b *stuckBackend) flush()            {}
func (b *stuckBackend) stop() error       { return nil }

func TestBacklogKeepsItsOrderAndIsOvertakenByDurableWrites(t *testing.T) {
	var s scheduler
	stuck := &stuckBackend{}
	s.init(stuck, depths{1, 1, 1})
	submit := func(kind vfs.Kind, offset int64) {
		s.submit([]*vfs.Op{{Kind: kind, File: &file{}, Offset: offset, Done: func(error) {}}})
	}
	for offset := range int64(10) {
		submit(vfs.OpWrite, offset)
	}
	submit(vfs.OpWriteDurable, 0)
	if len(stuck.taken) != 2 || stuck.taken[1].kind != vfs.OpWriteDurable {
		t.Fatalf("the back end took %+v", stuck.taken)
	}
	for write, offset := stuck.taken[0], int64(0); offset < 10; offset++ {
		if write.op.Offset != offset {
			t.Fatalf("write %d ran in place %d", write.op.Offset, offset)
		}
		s.finish(write)
	}
}
