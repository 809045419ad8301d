package server_test

import "testing"

// The ends that a fetch shows move only when a commit is durable, and the delay leaves time to see them unmoved.
func TestNoWriteIsAcknowledgedBeforeItIsDurable(t *testing.T) {
	o := newOperator(t, "[storage]\ncommit_delay = '100ms'")
	o.create(topicSpec("t", 1))
	x, watcher := o.transactor("x", 600_000), o.another()
	for i, acks := range []int16{-1, 1} {
		o.expect("a write", o.store(produceTo("t", acks, batchOf(nil)))[0].ErrorCode, nil)
		o.expectEqual("the ends after its reply", watcher.ends(), [2]int64{int64(i + 1), int64(i + 1)})
	}
	for end := int64(3); end <= 4; end++ { // only the first also waits for its enrolment
		o.expect("a write in a transaction", x.produce(12, 0), nil)
		o.expectEqual("the ends after its reply", watcher.ends(), [2]int64{2, end})
	}
	o.expect("the commit", x.end(5, true), nil)
	o.expectEqual("the ends after its reply", watcher.ends(), [2]int64{5, 5})
}
