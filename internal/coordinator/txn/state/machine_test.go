package state

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kerr"
)

const timeoutMillis = 60_000

var a, b, c, d = Partition{"t", 0}, Partition{"t", 1}, Partition{"u", 0}, Partition{"v", 0}

// A world stores each step's record, and applies what it reads back.
type world struct {
	*Machine
	t      *testing.T
	now    time.Time
	lastID int64
	stored []*Record
}

func newWorld(t *testing.T) *world {
	t.Helper()
	w := &world{t: t, now: time.Date(2026, time.March, 1, 0, 0, 0, 0, time.UTC)}
	w.Machine = New(Config{
		MaxTimeout: time.Hour, MaxIDs: 3, MaxOpenIDs: 3, MaxPartitions: 3, MaxOpenPartitions: 4,
		Elsewhere:     func() int { return 0 },
		NewProducerID: func() int64 { w.lastID++; return w.lastID },
		Stamp:         time.Time.UnixMilli,
		Age:           func(stamp int64) int64 { return w.now.UnixMilli() - stamp },
	})
	return w
}

func (w *world) do(step Step, err error) Step {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
	if step.Record != nil {
		r, err := Decode(step.Record.Encode())
		w.equal(err, nil)
		w.equal(r, step.Record)
		w.stored = append(w.stored, r)
		w.Apply(w.now, r)
	}
	return step
}

func (w *world) restart() {
	w.Machine = New(w.config)
	for _, r := range w.stored {
		w.Apply(w.now, r)
	}
}

func (w *world) equal(got, want any) {
	w.t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		w.t.Fatalf("-want +got:\n%s", diff)
	}
}

// refused returns a check of a decision.
func (w *world) refused(want *kerr.Error) func(Step, error) {
	return func(step Step, err error) {
		w.t.Helper()
		if !errors.Is(err, want) || step.Record != nil {
			w.t.Fatalf("got %v and the record %+v, want only %v", err, step.Record, want)
		}
	}
}

func (w *world) start(id string, flow Flow) Claim {
	w.t.Helper()
	return Claim{id, w.do(w.Init(w.now, Claim{ID: id, Producer: NoProducer}, timeoutMillis)).Answer, flow}
}

func (w *world) open(from Claim, partitions ...Partition) Step {
	w.t.Helper()
	return w.do(w.AddPartitions(w.now, from, partitions))
}

func TestExplicitFlow(t *testing.T) {
	w := newWorld(t)
	x := w.start("x", Explicit)
	w.refused(kerr.InvalidTxnState)(w.End(w.now, x, true))
	w.refused(kerr.InvalidTxnState)(w.End(w.now, x, false))
	for _, commit := range []bool{true, false} {
		w.open(x, c, a, a)
		w.equal(w.open(x, a), Step{})
		w.equal(w.do(w.End(w.now, x, commit)).Markers, Markers{[]Partition{a, c}, x.Producer, commit})
		w.equal(w.do(w.End(w.now, x, commit)), Step{Answer: x.Producer})
		w.refused(kerr.InvalidTxnState)(w.End(w.now, x, !commit))
	}
}

func TestImplicitFlow(t *testing.T) {
	w := newWorld(t)
	first := w.start("x", Implicit)
	w.refused(kerr.InvalidTxnState)(w.End(w.now, first, true))
	w.open(first, a)
	second := Claim{"x", Producer{1, 1}, Implicit}
	w.equal(w.do(w.End(w.now, first, true)).Markers, Markers{[]Partition{a}, second.Producer, true})
	w.restart()
	w.equal(w.do(w.End(w.now, first, true)), Step{Answer: second.Producer})
	w.refused(kerr.InvalidTxnState)(w.End(w.now, first, false))
	w.refused(kerr.InvalidTxnState)(w.End(w.now, second, true))

	w.open(second, b)
	w.refused(kerr.ProducerFenced)(w.End(w.now, first, true))
	w.refused(kerr.ProducerFenced)(w.AddPartitions(w.now, first, []Partition{a}))
	third := Claim{"x", w.do(w.End(w.now, second, false)).Answer, Implicit}
	w.equal(w.do(w.End(w.now, third, false)).Answer, Producer{1, 3}) // an empty one can be aborted
}

func TestInitFencesAndRecovers(t *testing.T) {
	w := newWorld(t)
	old := w.start("x", Explicit)
	w.open(old, a)
	step := w.do(w.Init(w.now, Claim{ID: "x", Producer: NoProducer}, timeoutMillis))
	w.equal(step.Markers, Markers{[]Partition{a}, Producer{1, 1}, false})
	w.equal(step.Answer, Producer{1, 2})
	w.refused(kerr.ProducerFenced)(w.Init(w.now, old, timeoutMillis))

	x := Claim{"x", step.Answer, Explicit}
	w.open(x, b)
	w.refused(kerr.ProducerFenced)(w.Init(w.now, old, timeoutMillis)) // and does not abort its successor's work
	w.refused(kerr.ProducerFenced)(w.Init(w.now, Claim{ID: "x", Producer: Producer{9, 2}}, timeoutMillis))
	step = w.do(w.Init(w.now, x, timeoutMillis))
	w.equal(step.Markers, Markers{[]Partition{b}, Producer{1, 3}, false})
	w.restart()
	w.equal(w.do(w.Init(w.now, x, timeoutMillis)).Answer, step.Answer) // the first answer was lost
}

func TestAFencedProducerIsNotTakenForARetry(t *testing.T) {
	for _, commit := range []bool{true, false} {
		w := newWorld(t)
		fenced, successor := w.start("x", Implicit), w.start("x", Explicit)
		w.open(successor, a)
		w.do(w.End(w.now, successor, commit)) // which leaves it one epoch ahead
		w.refused(kerr.ProducerFenced)(w.End(w.now, fenced, commit))
	}
}

func TestEpochExhaustion(t *testing.T) {
	exhausted := Claim{"x", Producer{7, math.MaxInt16 - 1}, Implicit}
	for name, end := range map[string]func(*world) (Step, error){
		"End":  func(w *world) (Step, error) { return w.End(w.now, exhausted, false) },
		"Init": func(w *world) (Step, error) { return w.Init(w.now, exhausted, timeoutMillis) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.do(Step{
				Record: &Record{
					ID: "x", Producer: exhausted.Producer, Previous: NoProducer, TimeoutMillis: timeoutMillis,
				},
			}, nil)
			w.open(exhausted, a)
			step := w.do(end(w))
			w.equal(step.Markers.Producer, Producer{7, math.MaxInt16})
			w.equal(step.Answer, Producer{1, 0})
			w.restart()
			w.equal(w.do(end(w)).Answer, step.Answer)
			w.equal([]string{w.Owner(7), w.Owner(1)}, []string{"", "x"})
			w.refused(kerr.InvalidProducerIDMapping)(w.AddPartitions(w.now, exhausted, []Partition{a}))
		})
	}
}

func TestTimeoutCountsFromTheFirstPartition(t *testing.T) {
	w := newWorld(t)
	x := w.start("x", Explicit)
	w.now = w.now.Add(time.Hour)
	w.open(x, a)
	w.now = w.now.Add(59 * time.Second)
	w.open(x, b)
	w.restart()
	w.equal(w.TimeOut(w.now, "x"), Step{})
	w.now = w.now.Add(2 * time.Second)
	w.equal(w.Overdue(w.now), []string{"x"})
	w.equal(w.do(w.TimeOut(w.now, "x"), nil).Markers, Markers{[]Partition{a, b}, Producer{1, 1}, false})
	w.equal(len(w.Overdue(w.now)), 0)
	w.refused(kerr.ProducerFenced)(w.End(w.now, x, true))
	w.equal(w.do(w.Init(w.now, x, timeoutMillis)).Answer, Producer{1, 1})
}

func TestTimeoutAfterABootIn1970(t *testing.T) {
	w := newWorld(t)
	w.open(w.start("x", Implicit), a)
	w.now = time.Unix(5, 0)
	w.restart()
	w.equal(len(w.Overdue(w.now.Add(59*time.Second))), 0)
	w.equal(w.Overdue(w.now.Add(61*time.Second)), []string{"x"})
}

func TestLimitsAndExpiry(t *testing.T) {
	w := newWorld(t)
	for _, id := range []string{"", strings.Repeat("x", math.MaxInt16+1)} {
		w.refused(kerr.InvalidRequest)(w.Init(w.now, Claim{ID: id, Producer: NoProducer}, 1))
	}
	for _, timeout := range []int32{-1, 0, 3_600_001} {
		w.refused(kerr.InvalidTransactionTimeout)(w.Init(w.now, Claim{ID: "x", Producer: NoProducer}, timeout))
	}
	x, y, z := w.start("x", Implicit), w.start("y", Implicit), w.start("z", Implicit)
	w.refused(kerr.PolicyViolation)(w.Init(w.now, Claim{ID: "w", Producer: NoProducer}, 1))
	w.refused(kerr.PolicyViolation)(w.AddPartitions(w.now, x, []Partition{a, b, c, d}))
	w.open(x, a, b, c)
	w.refused(kerr.PolicyViolation)(w.AddPartitions(w.now, y, []Partition{a, b}))
	w.do(w.End(w.now, x, true))
	w.open(y, a, b)

	stale := func(int64) bool { return true }
	w.equal(w.Expire("y", stale), Step{})
	w.equal(w.Expire("z", func(int64) bool { return false }), Step{})
	w.do(w.Expire("z", stale), nil)
	w.refused(kerr.InvalidProducerIDMapping)(w.End(w.now, z, false))
	w.start("w", Implicit)
}

// Every incarnation that there has ever been sends requests at random.
func TestOnlyThePresentProducerTouchesItsTransaction(t *testing.T) {
	for seed := range uint64(200) {
		w, random := newWorld(t), rand.New(rand.NewPCG(seed, 0))
		clients := []Claim{w.start("x", Flow(2*(seed%2)))}
		for range 60 {
			from, before := clients[max(0, len(clients)-1-random.IntN(6)/2)], w.Get("x")
			var step Step
			switch random.IntN(6) {
			case 0:
				step, _ = w.Init(w.now, from, timeoutMillis)
			case 1:
				w.restart()
			case 2, 3:
				step, _ = w.End(w.now, from, random.IntN(2) == 0)
			default:
				step, _ = w.AddPartitions(w.now, from, []Partition{{"t", random.Int32N(3)}})
			}
			w.do(step, nil)
			after, where := w.Get("x"), fmt.Sprintf("seed %d: %v took %+v to %+v", seed, from, before, w.Get("x"))
			switch {
			case from.Producer != before.Producer &&
				(after.Producer != before.Producer || !slices.Equal(after.Partitions, before.Partitions)):
				t.Fatalf("a fenced producer changed something: %s", where)
			case before.Phase == Ongoing && after.Phase != Ongoing &&
				!slices.Equal(step.Markers.Partitions, before.Partitions):
				t.Fatalf("a partition got no marker: %s", where)
			case after.Producer.Epoch < before.Producer.Epoch:
				t.Fatalf("the epoch fell: %s", where)
			case after.Producer != before.Producer:
				clients = append(clients, Claim{"x", after.Producer, from.Flow})
			}
		}
	}
}

func TestOpenTransactionsAreLimited(t *testing.T) {
	w := newWorld(t)
	w.config.MaxOpenIDs = 1
	x, y := w.start("x", Implicit), w.start("y", Implicit)
	w.open(x, a)
	w.open(x, b)
	w.refused(kerr.PolicyViolation)(w.AddPartitions(w.now, y, []Partition{a}))
	w.do(w.End(w.now, x, true))
	w.open(y, a)
}
