package server_test

import (
	"encoding/binary"
	"io"
	"testing"
)

func TestTheSteadyFetchPathAllocatesNothing(t *testing.T) {
	o := startOperator(t, "") // alone, as allocations are counted for the whole process
	o.create(topicSpec("first", 1))
	o.create(topicSpec("second", 1))
	o.store(produceTo("first", -1, batchOf(noise(1, 200))))
	req := fetchFrom("first", 0)
	req.Topics = append(req.Topics, fetchFrom("second", 0).Topics...)
	frame, reply := framed(12, req), make([]byte, 1024)
	if allocations := testing.AllocsPerRun(3000, func() {
		_, err := o.conn.Write(frame)
		o.must(err)
		_, err = io.ReadFull(o.conn, reply[:4])
		o.must(err)
		_, err = io.ReadFull(o.conn, reply[:binary.BigEndian.Uint32(reply)])
		o.must(err)
	}); allocations > 0 {
		t.Errorf("%v allocations for each request", allocations)
	}
}
