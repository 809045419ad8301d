package writer

import (
	"skerry/internal/testkit/memdisk"
	"testing"
	"testing/synctest"
)

func TestACaptureKeepsLittleMoreThanTheLogsStates(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const logs = 1000
		w := open(t, memdisk.New(1), 16<<20, 8<<20)
		for range logs {
			create(t, w)
		}
		synctest.Wait()
		c := must(w.checkpointer.awaitCapture())
		var used, kept int
		for _, record := range c.Records {
			used, kept = used+len(record.Value), kept+cap(record.Value)
		}
		if len(c.Records) != logs || kept > 2*used {
			t.Errorf("%d states of %d bytes keep %d", len(c.Records), used, kept)
		}
		ok(t, w.checkpointer.complete(c))
	})
}
