package txn

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/base/memory"
	"skerry/internal/catalog/settings"
	"skerry/internal/coordinator/txn/state"
)

// bootSmall starts a node that keeps 32 recent ids in memory, and 7,812 in all.
func bootSmall(t *testing.T) *node {
	t.Helper()
	n := bootWithTopics(t, 1)
	n.stop()
	return bootScaled(t, n.disk.Reboot(), memory.Divide(1<<20).Scale)
}

func (n *node) mustConnect(id string, flow state.Flow) *client {
	n.t.Helper()
	c, err := n.connect(id, flow)
	must(n.t, err)
	return c
}

// churn takes so many new ids that all earlier ones without an open transaction leave memory.
func (n *node) churn(prefix string) {
	n.t.Helper()
	time.Sleep(time.Millisecond)
	for i := range 100 {
		n.mustConnect(prefix+strconv.Itoa(i), state.Explicit)
	}
}

func (n *node) wantIdle(ids ...string) {
	n.t.Helper()
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, id := range ids {
		if n.machine.Get(id) != nil {
			n.t.Fatalf("%s is still in memory", id)
		}
	}
}

func (n *node) list() map[string]state.Producer {
	n.t.Helper()
	listed := map[string]state.Producer{}
	must(n.t, n.List(n.t.Context(), false, func(r *state.Record) error {
		if _, twice := listed[r.ID]; twice {
			n.t.Errorf("%s is listed twice", r.ID)
		}
		listed[r.ID] = r.Producer
		return nil
	}))
	return listed
}

func wantError(t *testing.T, what string, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("%s got %v, want %v", what, got, want)
	}
}

func TestAnIdleIDAnswersAsIfItWereInMemory(t *testing.T) {
	for _, flow := range []state.Flow{state.Explicit, state.Implicit} {
		for _, restart := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) { idleIDsAnswer(t, flow, restart) })
		}
	}
}

func idleIDsAnswer(t *testing.T, flow state.Flow, restart bool) {
	n := bootSmall(t)
	open, done, unused := n.mustConnect("open", flow), n.mustConnect("done", flow), n.mustConnect("unused", flow)
	zombie, successor := n.mustConnect("taken", flow), n.mustConnect("taken", flow)
	must(t, n.produce(open, outputs[0], []byte("kept")))
	must(t, n.produce(done, outputs[1], nil))
	checkpoint := *done
	must(t, n.end(done, true))
	n.churn("other-")
	if restart {
		n = n.powerCycle()
	}
	n.wantIdle("done", "unused", "taken")

	if listed := n.list(); len(listed) != 104 || listed["taken"] != successor.Producer {
		t.Errorf("%d ids are listed, with %v for the one that was taken over", len(listed), listed["taken"])
	}
	wantError(t, "an abort of what was committed", n.end(new(checkpoint), false), kerr.InvalidTxnState)
	wantError(t, "a second commit", n.end(new(checkpoint), true), nil)
	_, err := n.Init(t.Context(), zombie.Claim, timeoutMillis)
	wantError(t, "a zombie's recovery", err, kerr.ProducerFenced)
	must(t, n.produce(unused, outputs[1], nil))
	must(t, n.end(unused, true))
	must(t, n.end(open, true))
	n.wantNothingOpen()

	n.churn("later-")
	before := n.list()
	_, err = n.FenceAll(t.Context())
	must(t, err)
	for id, producer := range n.list() {
		if producer.ID == before[id].ID {
			t.Errorf("%s was not fenced", id)
		}
	}
}

func TestIdleIDsExpireOnTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := bootSmall(t)
		n.churn("old-")
		time.Sleep(time.Hour + time.Minute)
		n.mustConnect("old-0", state.Explicit)
		n.churn("new-")
		for _, want := range []int{101, 0} {
			time.Sleep(time.Hour)
			if got := len(n.list()); got != want {
				t.Errorf("%d ids are left, want %d", got, want)
			}
		}
		if n = n.powerCycle(); len(n.list()) > 0 || n.idle.Weight() > 0 {
			t.Errorf("expired ids are back: %v", n.list())
		}
	})
}

func TestAFloodOfIDsIsRefusedAndTheKnownOnesAreServed(t *testing.T) {
	n := bootSmall(t)
	known := n.mustConnect("known", state.Implicit)
	var err error
	for i := 0; err == nil && i < 100; i++ {
		_, err = n.connect(strings.Repeat("x", 32_000)+strconv.Itoa(i), state.Explicit)
	}
	wantError(t, "the flood", err, kerr.PolicyViolation)
	must(t, n.produce(known, outputs[0], nil))
	must(t, n.end(known, true))
	n.mustConnect("known", state.Implicit)
}

func TestTheOldestOfASeriesMakeRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := bootSmall(t)
		broker, err := settings.ParseBroker(settings.Values{
			"transaction.abort.timed.out.transaction.cleanup.interval.ms": "600000",
		})
		must(t, err)
		n.Configure(broker)
		weekly := n.mustConnect("weekly", state.Explicit)
		name := func(i int) string { return fmt.Sprint(strings.Repeat("x", 300), "-sink-", i) }
		for range 3 {
			n.mustConnect(name(0), state.Explicit)
		}
		// In three days these would fill the limit twice.
		const perHour, hours = 110, 72
		for i := 1; i <= perHour*hours; i++ {
			n.mustConnect(name(i), state.Explicit)
			if i%perHour == 0 {
				time.Sleep(time.Hour)
			}
		}
		listed := n.list()
		for i, want := range map[int]bool{0: true, 1: false, perHour * (hours - 24): true} {
			if _, kept := listed[name(i)]; kept != want {
				t.Errorf("number %d is kept: %v", i, kept)
			}
		}
		must(t, n.produce(weekly, outputs[0], nil))
		must(t, n.end(weekly, true))
	})
}

func TestIDsMoveToTheDiskAndBackUnderLoad(t *testing.T) {
	n := bootSmall(t)
	var mu sync.Mutex
	var working sync.WaitGroup
	want := map[string]state.Producer{}
	for worker := range 4 {
		working.Go(func() {
			random, clients := rand.New(rand.NewPCG(uint64(worker), 0)), map[string]*client{}
			for range 300 {
				id := fmt.Sprint(worker, "-", random.IntN(50))
				var err error
				if clients[id] == nil {
					clients[id], err = n.connect(id, state.Implicit)
				}
				err = errors.Join(err, n.produce(clients[id], outputs[0], nil), n.end(clients[id], true))
				if err != nil {
					t.Error(id, err)
				}
				mu.Lock()
				want[id] = clients[id].Producer
				mu.Unlock()
			}
		})
	}
	for range 20 {
		mu.Lock()
		known := maps.Clone(want)
		mu.Unlock()
		listed := n.list()
		for id := range known {
			if _, found := listed[id]; !found {
				t.Errorf("%s is not listed", id)
			}
		}
	}
	working.Wait()
	if got := n.powerCycle().list(); !maps.Equal(got, want) {
		t.Errorf("after a restart the ids are %v, want %v", got, want)
	}
}
