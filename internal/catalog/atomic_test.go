package catalog

import (
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"

	"skerry/internal/catalog/settings"
	"skerry/internal/testkit/memdisk"
)

// The disk fills at each allocation in turn, during an edit that Edit would store in several changes.
func TestAnAtomicEditOnAFullDiskIsAllOrNothing(t *testing.T) {
	const topics = 12
	large := settings.Values{"leader.replication.throttled.replicas": strings.Repeat("0:0,", 7000) + "0:0"}
	refusals := 0
	for room, stored := 0, false; !stored; room++ {
		w := open(t, memdisk.New(1), nil)
		allocations := make(chan struct{}, room)
		w.disk.Intercept(func(call memdisk.Call) memdisk.Fault {
			if call.Kind != memdisk.Allocate || !strings.HasPrefix(call.Name, "logs") {
				return memdisk.Fault{}
			}
			select {
			case allocations <- struct{}{}:
				return memdisk.Fault{}
			default:
				return memdisk.Fault{Err: syscall.ENOSPC}
			}
		})
		err := errors.Join(w.EditAtomically(t.Context(), Commit, topics, func(d *Draft, i int) error {
			_, err := d.Create(fmt.Sprint("t", i), 1, large)
			return err
		})...)
		w.disk.Intercept(nil)
		want := topics
		if stored = err == nil; !stored {
			want, refusals = 0, refusals+1
		}
		if got := len(w.Topics()); got != want || room > 20 {
			t.Fatalf("with room for %d allocations: %d topics, and the error %v", room, got, err)
		}
	}
	if refusals == 0 {
		t.Error("the disk was never full")
	}
}
