package simulation

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"skerry/internal/coordinator/txn/state"
	"skerry/internal/testkit/memdisk"
)

const (
	roundsPerRun = 24
	// All pauses are multiples of a tick, as are the broker's periods, so that the broker's work often coincides with
	// the clients'.
	tick = 500 * time.Millisecond
)

// A world is the simulation of one seed. A goroutine holds mu while it runs the simulation's code, and releases it only
// to call the broker or to wait. Clients are thus concurrent, but the model needs no locking of its own.
type world struct {
	ctx  context.Context
	seed uint64

	mu     sync.Mutex
	random *rand.Rand // random is the main goroutine's. Each client has its own.
	model
	box     *box
	faults  *faults
	trace   *trace
	counts  map[event]int
	failure error

	producers   []*producer
	transactors []*transactor
	consumer    *consumer
	operator    *operator
}

// A client keeps its state across the broker's restarts. Each call of act makes one request or a few.
type client interface{ act(b *box) }

func newWorld(ctx context.Context, seed uint64, lies func(memdisk.Call) bool) *world {
	w := &world{
		ctx: ctx, seed: seed, random: rand.New(rand.NewPCG(seed, 0)), model: newModel(), trace: newTrace(),
		counts: map[event]int{},
	}
	w.faults = newFaults(w.fork(), lies)
	w.producers = []*producer{{actor: w.newActor()}, {actor: w.newActor()}}
	w.transactors = []*transactor{
		newTransactor(w, "explicit", state.Explicit), newTransactor(w, "implicit", state.Implicit),
	}
	w.consumer, w.operator = newConsumer(w), &operator{actor: w.newActor()}
	return w
}

// An actor has its own random source, so its choices do not depend on how often the others have chosen.
type actor struct {
	*world
	random *rand.Rand
}

func (w *world) fork() *rand.Rand { return rand.New(rand.NewPCG(w.random.Uint64(), 0)) }
func (w *world) newActor() actor  { return actor{w, w.fork()} }

func oneIn(random *rand.Rand, n int) bool        { return random.IntN(n) == 0 }
func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

func (w *world) run() {
	w.mu.Lock()
	defer w.mu.Unlock()
	defer func() { w.stop(w.box) }()
	w.guarded(func() {
		w.boot(memdisk.New(w.seed))
		w.operator.createTopics(w.box)
		w.awaitUpload()
		// A restored box has no history of the clock, and so no way to tell that it was wrong.
		clockFails := w.seed%2 == 1
		for range roundsPerRun {
			w.changeFaults(clockFails)
			w.round(!clockFails)
		}
		w.finish()
		w.corrupt()
	})
}

func (w *world) round(mayRestore bool) {
	switch n := w.random.IntN(30); {
	case n == 0 && mayRestore:
		w.play(w.everyone()...)
		w.restore()
	case n == 1:
		w.bootACopy()
	case n == 2 || n == 3:
		w.stallJournal()
	case n < 7:
		w.failACall()
	case n == 7:
		w.play(w.everyone()...)
		w.armCut(8)
		w.stop(w.box)
		w.restart(powerCut)
	default:
		w.armCut(pick(w.random, 10, 40, 150))
		w.play(w.everyone()...)
		w.restart(pick(w.random, kill, powerCut, powerCut, powerCut, powerCut))
	}
	w.auditState()
	if oneIn(w.random, 3) && w.faults.bucketWorks() {
		w.auditRecords()
	}
}

func (w *world) everyone() []client {
	return []client{w.producers[0], w.producers[1], w.transactors[0], w.transactors[1], w.consumer, w.operator}
}

// play lets clients work side by side until they have done enough or the box is down, and may then leave it idle.
func (w *world) play(clients ...client) {
	var playing sync.WaitGroup
	b := w.box
	for _, c := range clients {
		random := w.fork()
		playing.Go(func() {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.guarded(func() {
				for actions := random.IntN(10); actions > 0 && b.isUp(); actions-- {
					c.act(b)
					if oneIn(random, 3) {
						w.pause(tick)
					}
				}
			})
		})
	}
	w.wait(playing.Wait)
	for beats := pick(w.random, 0, 0, 4, 12, 50); beats > 0 && b.isUp(); beats-- {
		w.pause(tick)
	}
}

// finish ends all faults. Every client must then get its work done, and a last read must show all of it.
func (w *world) finish() {
	w.clearFaults()
	for _, t := range w.transactors {
		t.finish(w.box)
	}
	for _, p := range w.producers {
		p.finish(w.box)
	}
	w.consumer.finish(w.box)
	w.awaitUpload()
	w.restart(powerCut)
	w.auditState()
	w.auditRecords()
}

// eventually repeats a try, in simulated time, until it succeeds.
func (w *world) eventually(what string, try func() bool) {
	for deadline := time.Now().Add(3 * time.Minute); !try(); w.pause(tick) {
		w.promise(16, time.Now().Before(deadline), "with no fault left, %s never happens", what)
	}
}

// wait lets the others run during a call, and ends the caller's part if one of them has failed.
func (w *world) wait(call func()) {
	w.unlocked(call)
	if w.failure != nil {
		panic(ended{})
	}
}

func (w *world) unlocked(call func()) {
	w.mu.Unlock()
	defer w.mu.Lock()
	call()
}

func (w *world) pause(d time.Duration) { w.wait(func() { time.Sleep(d) }) }

// ended unwinds a goroutine after a failure.
type ended struct{}

func (w *world) guarded(part func()) {
	defer func() {
		if r := recover(); r != nil && r != (ended{}) {
			panic(fmt.Sprintf("seed %d: %v", w.seed, r))
		}
	}()
	part()
}

// promise fails the simulation unless the durability promise of that number is kept.
func (w *world) promise(number int, kept bool, format string, args ...any) {
	if kept {
		return
	}
	if w.failure == nil {
		w.failure = fmt.Errorf("promise %d is broken: %s", number, fmt.Sprintf(format, args...))
	}
	panic(ended{})
}

// must makes a call that no injected fault can affect, and fails the simulation if the call fails.
func (w *world) must(what string, call func() error) {
	var err error
	w.wait(func() { err = call() })
	w.promise(16, err == nil, "cannot %s: %v", what, err)
}
