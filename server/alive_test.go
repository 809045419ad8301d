package server_test

import (
	"fmt"
	"testing"
	"time"
)

func TestAliveIsFalseOnlyWhileACommitStaysUnfinished(t *testing.T) {
	o := newSiteOperator(t, "[[topic]]\nname = 'events'")
	aliveTwice := func() string { return fmt.Sprint(o.broker.Alive(), o.broker.Alive()) }
	o.await("true true", aliveTwice)

	o.reload("[storage]\ncommit_delay = '200ms'") // to Alive, this looks like a slow disk
	for stalled, tries := false, 0; !stalled; tries++ {
		if tries == 20 {
			t.Fatal("Alive never noticed a waiting commit")
		}
		request := produceTo("events", -1, batchOf(nil))
		o.must(o.send(framed(9, request)))
		for began := time.Now(); !stalled && time.Since(began) < time.Second; time.Sleep(time.Millisecond) {
			stalled = !o.broker.Alive()
		}
		_, err := o.receive(request)
		o.must(err)
	}
	o.await("true true", aliveTwice)
}
