package txn

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"skerry/internal/catalog/settings"
	"skerry/internal/coordinator/txn/state"
	"skerry/internal/testkit/memdisk"
)

func TestIDsThatCannotMakeRoomAreNotReadAtEveryTick(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := bootSmall(t)
		broker, err := settings.ParseBroker(nil)
		must(t, err)
		n.Configure(broker)
		for i := 0; ; i++ {
			if usage := n.Usage()[0]; usage.Limit-usage.Held < usage.Limit/freeShare {
				break
			}
			for range 3 {
				n.mustConnect(fmt.Sprint(strings.Repeat("x", 3000), i), state.Explicit)
			}
		}
		time.Sleep(earliestExpiry + 5*time.Minute)
		var calls atomic.Int64
		n.disk.Intercept(func(memdisk.Call) memdisk.Fault {
			calls.Add(1)
			return memdisk.Fault{}
		})
		const ticks = 30
		time.Sleep(ticks * 10 * time.Second)
		if calls.Load() >= ticks {
			t.Errorf("the disk was called %d times in %d ticks", calls.Load(), ticks)
		}
	})
}
