package ebpf_test

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// Two threads that spin on one CPU must wait for each other, and the scheduler's own count says for how long.
func TestWaitsForACPUAgreeWithTheSchedulers(t *testing.T) {
	probes := attach(t, mount(t, newLoopDisk(t).Path()))
	var allowed, one unix.CPUSet
	check(t, unix.SchedGetaffinity(0, &allowed))
	for cpu := 0; one.Count() == 0; cpu++ {
		if allowed.IsSet(cpu) {
			one.Set(cpu)
		}
	}
	var (
		stop     atomic.Bool
		spinners sync.WaitGroup
	)
	defer spinners.Wait()
	defer stop.Store(true)
	for range 2 {
		spinners.Go(func() {
			runtime.LockOSThread() // the thread ends with the goroutine, and its affinity with it
			_ = unix.SchedSetaffinity(0, &one)
			for !stop.Load() {
			}
		})
	}
	// The probe misses each thread's first wait and the one under way, which come to matter less and less.
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		s := probes.Snapshot()
		if s.RunQueue.Sum > 100*time.Millisecond && (s.RunQueue.Sum-*s.CPUWait).Abs() < *s.CPUWait/5 {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("the probe counts %v, and the scheduler %v", s.RunQueue.Sum, *s.CPUWait)
		}
	}
}
