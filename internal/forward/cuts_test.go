package forward_test

import (
	"bytes"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/forward"
	"skerry/internal/testkit/badlink"
)

// The records that reveal the loss make the partitions as long as they were, so nothing shows it a second time.
func TestLostTailsThatASendRevealsOutlastARestart(t *testing.T) {
	centre, book := startCentre(t, ""), forward.PositionsTopic("north")
	box := centre.startSite("north", events+uncompressed+"delivery = \"at-least-once\"")
	box.create("events", 2)
	putInBoth := func(value string) {
		box.send(&kgo.Record{Topic: "events", Value: []byte(value + " 0")},
			&kgo.Record{Topic: "events", Partition: 1, Value: []byte(value + " 1")})
	}
	putInBoth("kept")
	box.awaitBacklog(0)
	early := centre.image()
	centre.start()
	putInBoth("lost")
	box.awaitBacklog(0)
	positions := centre.read(book, func(all []*kgo.Record) bool {
		isEarly := func(r *kgo.Record) bool { return !bytes.Contains(r.Value, []byte(`"offset":2`)) }
		return len(slices.DeleteFunc(slices.Clone(all), isEarly)) >= 2
	})
	centre.link.Set(badlink.State{Down: true})
	must(t, centre.Close())
	centre.putBack(early)
	for _, r := range positions {
		centre.send(&kgo.Record{Topic: book, Key: r.Key, Value: r.Value})
	}

	var sent, noticed atomic.Bool
	centre.watchRequests(func(key kmsg.Key, request []byte) {
		if bytes.Contains(request, []byte("later")) {
			sent.Store(true)
		}
		if key == kmsg.ListOffsets && sent.Load() && !noticed.Load() {
			centre.link.Set(badlink.State{Down: true})
			noticed.Store(true)
		}
	})
	centre.link.Set(badlink.State{})
	putInBoth("later")
	eventually(t, "the loss to be noticed", func() bool { return noticed.Load() || len(box.losses()) > 0 })
	noticed.Store(true)
	box.restart()
	centre.link.Set(badlink.State{})
	box.awaitBacklog(0)
	same(t, box.verify(), nil)
	same(t, box.losses(), []string{"upstream_tail_lost north.events 0"})
}
