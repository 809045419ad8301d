package forward

import (
	"fmt"
	"math"
	"testing"

	"skerry/internal/forward/upstream"
	"skerry/protocol"
)

func TestALargeBatchIsOpenedOnceForAllItsFlushes(t *testing.T) {
	records := make([]protocol.Record, 4000)
	for i := range records {
		records[i].Value = fmt.Appendf(nil, "%01000d", i)
	}
	rules := protocol.Rules{Recompress: true, Codec: protocol.Zstd, MaxMillisAfter: math.MaxInt64}
	batch, err := rules.Admit(protocol.NewBatch(0, records...), 9, 0)
	if err != nil {
		t.Fatal(err)
	}
	s, src := &session{route: &route{f: &Forwarder{}}}, &source{topic: &topic{}}
	opened, flushes := 0, 0
	for ; src.cursor.Offset < int64(len(records)); flushes++ {
		l, p := &flush{room: upstream.NewFlowControl().Window}, &sourceBatch{src: src}
		if s.open != nil {
			err = s.fill(l, p)
		} else {
			opened, err = opened+1, s.takeBatch(l, p, batch)
		}
		if err != nil || len(p.records) == 0 {
			t.Fatalf("flush %d has %d records: %v", flushes, len(p.records), err)
		}
	}
	if flushes < 30 || opened > 3 || s.open != nil {
		t.Errorf("it was opened %d times for %d flushes", opened, flushes)
	}
}
