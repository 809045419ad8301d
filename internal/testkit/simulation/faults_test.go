package simulation

import (
	"errors"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"skerry/internal/base/bucket"
	"skerry/internal/coordinator/txn/state"
	"skerry/internal/testkit/membucket"
	"skerry/internal/testkit/memdisk"
)

const (
	year = 365 * 24 * time.Hour
	// toPresent takes simulated time, which starts in 2000, to a date that the broker believes.
	toPresent      = 27 * year
	to1970         = -toPresent - 30*year
	largeDiskBytes = 1 << 30
)

var errUnavailable = errors.New("503 Service Unavailable")

// faults is the state of the faults that are injected into the disk, the bucket and the clock.
type faults struct {
	bucket *membucket.Bucket
	lies   func(memdisk.Call) bool

	clockError time.Duration
	clockFails bool
	diskIsFull bool

	mu     sync.Mutex // mu guards the fields below, which the broker's goroutines read.
	random *rand.Rand
	// One in bucketRisk requests fails. If it is 0, none does.
	bucketRisk    int
	journalStalls bool
	callsToEIO    int
}

func newFaults(random *rand.Rand, lies func(memdisk.Call) bool) *faults {
	e := &faults{bucket: membucket.New(), random: random, lies: lies}
	e.bucket.SetFault(e.bucketFault)
	return e
}

func (e *faults) change(change func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	change()
}

func (e *faults) bucketWorks() bool { return e.bucketRisk == 0 }

func (e *faults) diskFault(c memdisk.Call) (fault memdisk.Fault) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.callsToEIO--; e.callsToEIO == 0 {
		fault.Err = syscall.EIO
	}
	fault.SkipSync = e.lies != nil && e.lies(c)
	switch {
	case e.journalStalls && c.Kind == memdisk.WriteDurable && strings.HasPrefix(c.Name, "journal/") &&
		oneIn(e.random, 2):
		fault.Stall = until(func() { time.Sleep(6 * tick) })
	case oneIn(e.random, 4):
		// Other goroutines overtake the call, but no simulated time passes, because it cannot while one of them waits
		// for a mutex.
		yields := e.random.IntN(12)
		fault.Stall = until(func() {
			for range yields {
				runtime.Gosched()
			}
		})
	}
	return fault
}

func until(wait func()) <-chan struct{} {
	over := make(chan struct{})
	go func() {
		wait()
		close(over)
	}()
	return over
}

// bucketFault refuses a request, loses its reply, or lets it hang first.
func (e *faults) bucketFault(op bucket.Op, _ string) (before, after error) {
	e.mu.Lock()
	fails, how, hangs := e.bucketRisk > 0 && oneIn(e.random, e.bucketRisk), e.random.IntN(2), oneIn(e.random, 8)
	e.mu.Unlock()
	runtime.Gosched()
	if fails && hangs && op != bucket.OpGet {
		time.Sleep(8 * tick)
	}
	switch {
	case !fails:
		return nil, nil
	case how == 0:
		return errUnavailable, nil
	default:
		return nil, errUnavailable
	}
}

// driftClock may set the clock wrong, as happens to a box with no clock battery while it is off.
func (e *faults) driftClock() {
	e.change(func() {
		if e.clockFails && oneIn(e.random, 8) {
			e.clockError = to1970
		}
	})
}

// changeFaults starts and ends the faults that last through restarts.
func (w *world) changeFaults(clockFails bool) {
	e := w.faults
	e.clockFails = clockFails
	if clockFails && oneIn(w.random, 4) {
		next := pick(w.random, 0, 0, 30*24*time.Hour, -30*24*time.Hour, 20*year)
		w.trace.note("the clock is now wrong by %v", next)
		w.box.clock.Step(next - e.clockError)
		e.clockError = next
		w.counts[clockStep]++
	}
	if e.bucketWorks() && oneIn(w.random, 6) {
		w.setBucketRisk(pick(w.random, 1, 3, 10))
		w.counts[bucketTrouble]++
	} else if !e.bucketWorks() && oneIn(w.random, 2) {
		w.setBucketRisk(0)
	}
	if e.diskIsFull && oneIn(w.random, 2) {
		w.freeDisk()
	} else if !e.diskIsFull && oneIn(w.random, 12) {
		w.fillDisk()
	}
}

func (w *world) setBucketRisk(risk int) {
	w.trace.note("requests to the bucket that fail: one in %d", risk)
	w.faults.change(func() { w.faults.bucketRisk = risk })
}

// fillDisk has a neighbour take what is free, or nearly.
func (w *world) fillDisk() {
	w.pause(tick) // a new box has taken its reserve by then
	total, free, _ := w.box.disk.Space()
	left := pick[int64](w.random, 0, 8<<10, 100<<10)
	w.trace.note("the disk has %d bytes left", left)
	w.box.disk.SetCapacity(total - free + left)
	w.faults.diskIsFull = true
}

func (w *world) freeDisk() {
	w.trace.note("the disk has room")
	w.box.disk.SetCapacity(largeDiskBytes)
	w.faults.diskIsFull = false
}

// clearFaults ends the faults that would make a client's request fail.
func (w *world) clearFaults() {
	w.setBucketRisk(0)
	w.freeDisk()
}

// failACall fails one call with EIO. A write may land in part, and a sync loses what it was to save.
// A broker that has given up exits, and starts again over what the page cache holds.
func (w *world) failACall() {
	e, calls := w.faults, 1+w.random.IntN(60)
	w.trace.note("call %d from now fails", calls)
	e.change(func() { e.callsToEIO = calls })
	w.play(w.everyone()...)
	e.change(func() { calls, e.callsToEIO = e.callsToEIO, 0 })
	if calls <= 0 {
		w.counts[failedCall]++
	}
	w.pause(tick)
	if !w.box.isUp() {
		w.restart(kill)
	}
}

// stallJournal holds commits for seconds, and then cuts the power. The coordinators
// keep out of it, as they wait for storage under their mutexes.
func (w *world) stallJournal() {
	var records []*state.Record
	w.must("describe transactions", func() (err error) {
		records, err = w.box.transactions.Describe(w.ctx, []string{w.transactors[0].id, w.transactors[1].id})
		return err
	})
	if slices.ContainsFunc(records, func(r *state.Record) bool { return r != nil && r.Phase == state.Ongoing }) {
		return
	}
	w.trace.note("the journal stalls")
	w.counts[stall]++
	w.faults.change(func() { w.faults.journalStalls = true })
	w.armCut(12)
	w.play(w.producers[0], w.producers[1], clientFunc(w.consumer.poll))
	w.faults.change(func() { w.faults.journalStalls = false })
	w.restart(powerCut)
}

type clientFunc func(*box)

func (f clientFunc) act(b *box) { f(b) }

// maySeemAsOld allows for a clock that fails: the broker takes a jump of under a minute for time that passed.
func (w *world) maySeemAsOld(since time.Time, age time.Duration) bool {
	return time.Since(since) >= age || w.faults.clockFails
}
