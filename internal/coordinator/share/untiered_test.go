package share

import (
	"testing"
	"testing/synctest"
	"time"

	"skerry/internal/coordinator/share/delays"
)

func TestCopiesOfDelayedRecordsAreUploadedOnlyIfTheirTopicIs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := bootQueue(t, 1)
		n.stop()
		n = bootWithBucket(t, n.disk.Reboot(), new(stalledBucket))
		uploaded := func() bool { return n.lookUp("g", n.partition()).levelLog(delays.Fresh).Tiers().Tiered }
		n.produce("first skerry-delay=1h")
		time.Sleep(time.Minute)
		want(t, "uploaded", uploaded(), true)

		n.setTopic("t", "remote.log.copy.disable=true")
		n.produce("second skerry-delay=1h")
		time.Sleep(time.Minute)
		want(t, "uploaded once the topic is not", uploaded(), false)

		n.stop()
		n = bootWithBucket(t, n.disk.Reboot(), new(stalledBucket))
		want(t, "uploaded after a restart", uploaded(), false)
	})
}
