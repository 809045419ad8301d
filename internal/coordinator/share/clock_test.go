package share

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestAStepOfTheClockNeitherExpiresNorReleasesRecords(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const month = 30 * 24 * time.Hour
		n := bootQueue(t, 1) // a bubble starts in 2000, which is a clock that has not been set
		n.produce("early skerry-ttl=1h")
		n.store.Clock().Step(360 * month)
		time.Sleep(time.Second)
		now := time.UnixMilli(n.store.Clock().Now())
		n.produce("brief skerry-expires-at="+now.Add(time.Hour).Format(time.RFC3339),
			"delayed skerry-deliver-at="+now.Add(20*time.Minute).Format(time.RFC3339))
		n.store.Clock().Step(month)

		w := n.worker("w")
		got, err := w.poll(time.Minute)
		must(t, err)
		want(t, "records at once", len(got), 2)
		got, err = w.poll(time.Hour, acceptAll(got)...)
		must(t, err)
		want(t, "the delayed one", got[0].value, "delayed")
		want(t, "its wait", time.UnixMilli(n.store.Clock().Now()).Add(-month).Sub(now).Round(time.Minute),
			20*time.Minute)
	})
}
