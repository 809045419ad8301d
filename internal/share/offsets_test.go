package share

import (
	"testing"
	"testing/synctest"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/catalog"
)

func TestNoQueueBeginsOnATopicThatHasJustBeenDeleted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := bootQueue(t, 1)
		topic := n.topics.Topic("t") // as a fetch has found it
		n.edit(func(d *catalog.Draft) error { return d.Delete(topic) })
		synctest.Wait()
		_, _, err := n.open("g", topic, 0)
		want[error](t, "error", err, kerr.UnknownTopicID)
		want(t, "queues", n.queues, 0)
	})
}
