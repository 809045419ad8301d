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
	// All pauses are multiples of a beat, as are the broker's periods, so that its work often coincides with the clients'.
	beat = 500 * time.Millisecond
)

// A world is one run. Whoever runs its code holds mu, and lets go only to call
// the broker or to wait. So clients are concurrent, and the model need not be.
type world struct {
	ctx  context.Context
	seed uint64

	mu     sync.Mutex
	random *rand.Rand // the director's; each client has its own
	model
	box     *box
	weather *weather
	diary   *diary
	tally   map[event]int
	failure error

	producers   []*producer
	transactors []*transactor
	consumer    *consumer
	operator    *operator
}

// A client keeps its state across the broker's restarts. A step is one request or a few.
type client interface{ step(b *box) }

func newWorld(ctx context.Context, seed uint64, lies func(memdisk.Call) bool) *world {
	w := &world{ctx: ctx, seed: seed, random: rand.New(rand.NewPCG(seed, 0)), model: newModel(), diary: newDiary(), tally: map[event]int{}}
	w.weather = newWeather(w.fork(), lies)
	w.producers = []*producer{{actor: w.newActor()}, {actor: w.newActor()}}
	w.transactors = []*transactor{newTransactor(w, "explicit", state.Explicit), newTransactor(w, "implicit", state.Implicit)}
	w.consumer, w.operator = newConsumer(w), &operator{actor: w.newActor()}
	return w
}

// An actor's choices do not depend on how often the others have chosen.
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
			w.changeWeather(clockFails)
			w.round(!clockFails)
		}
		w.finish()
		w.rot()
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
	if oneIn(w.random, 3) && w.weather.bucketIsWell() {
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
				for steps := random.IntN(10); steps > 0 && b.isUp(); steps-- {
					if c.step(b); oneIn(random, 3) {
						w.pause(beat)
					}
				}
			})
		})
	}
	w.wait(playing.Wait)
	for beats := pick(w.random, 0, 0, 4, 12, 50); beats > 0 && b.isUp(); beats-- {
		w.pause(beat)
	}
}

// finish ends all faults. Every client must then get its work done, and a last read must show all of it.
func (w *world) finish() {
	w.calm()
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
	for deadline := time.Now().Add(3 * time.Minute); !try(); w.pause(beat) {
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

// promise ends the run unless the promise of that number is kept.
func (w *world) promise(number int, kept bool, format string, args ...any) {
	if kept {
		return
	}
	if w.failure == nil {
		w.failure = fmt.Errorf("promise %d is broken: %s", number, fmt.Sprintf(format, args...))
	}
	panic(ended{})
}

// must is for a call that no fault is in the way of.
func (w *world) must(what string, call func() error) {
	var err error
	w.wait(func() { err = call() })
	w.promise(16, err == nil, "cannot %s: %v", what, err)
}
