package txn

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/catalog"
	"skerry/internal/catalog/topicname"
	"skerry/internal/coordinator/txn/state"
	"skerry/internal/testkit/memdisk"
	"skerry/protocol"
	"skerry/storage"
)

// begin opens a transaction with a record in each output, and the offset 1.
func (n *node) begin(id string) *client {
	n.t.Helper()
	c, err := n.connect(id, state.Implicit)
	must(n.t, err)
	must(n.t, errors.Join(n.produce(c, outputs[0], nil), n.produce(c, outputs[1], nil), n.sendOffset(c, 1)))
	return c
}

func (n *node) wantPhase(id string, want state.Phase) {
	n.t.Helper()
	if r := n.describe(id); r == nil || r.Phase != want {
		n.t.Errorf("%s is %+v, want %v", id, r, want)
	}
}

func TestNoWriteLandsAfterItsMarker(t *testing.T) {
	n := bootWithTopics(t, 1)
	c, ended := n.begin("x"), make(chan error, 1)
	seq, err := n.Write(c.Claim, outputs[0], nil, func() (storage.Seq, error) {
		go func() { _, err := n.End(t.Context(), c.Claim, true); ended <- err }()
		for range 20 { // commits, any of which the end could have joined
			stored, err := n.logOf(state.Partition{Topic: "in"}).Append(protocol.NewBatch(0, protocol.Record{}), 0)
			must(t, n.shell.Await(t.Context(), stored.Seq, err))
		}
		var slow storage.Change
		slow.Append(n.logOf(outputs[0]),
			protocol.NewTransactionalBatch(c.Producer.ID, c.Producer.Epoch, 0, protocol.Record{}))
		return n.store.Apply(&slow)
	})
	must(t, errors.Join(n.shell.Await(t.Context(), seq, err), <-ended))
	n.wantNothingOpen()
}

func TestAnEndIsNeitherAnsweredNorShownBeforeItIsDurable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := bootWithTopics(t, 1)
		x, y := n.begin("x"), n.begin("y")
		stall := make(chan struct{})
		n.disk.Intercept(func(call memdisk.Call) memdisk.Fault {
			if call.Kind.Mutates() {
				return memdisk.Fault{Stall: stall}
			}
			return memdisk.Fault{}
		})
		answers := make(chan error, 3)
		go func() { answers <- n.end(x, true) }()
		synctest.Wait()
		go func() { answers <- n.end(y, true) }() // were a lock held, Wait would not return
		go func() { _, _, err := n.offset("x"); answers <- err }()
		synctest.Wait()
		if bounds := n.logOf(outputs[0]).Bounds(); len(answers) > 0 || bounds.Stable > 0 {
			t.Errorf("with the disk stalled there are %d answers, and the bounds %+v", len(answers), bounds)
		}
		close(stall)
		must(t, errors.Join(<-answers, <-answers, <-answers))
		n.wantNothingOpen()
	})
}

func TestATransactionTakesTwoCommits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := bootWithTopics(t, 1)
		c := n.begin("x")
		must(t, n.end(c, true))
		before := n.store.Durable()
		must(t, errors.Join(n.produce(c, outputs[0], nil), n.end(c, true)))
		if commits := n.store.Durable() - before; commits != 2 {
			t.Errorf("it took %d", commits)
		}
	})
}

func TestARefusedEndChangesNothing(t *testing.T) {
	n := bootWithTopics(t, 1)
	c := n.begin("x")
	before := n.describe("x")
	must(t, n.store.Close())
	if err := n.end(c, true); !errors.Is(err, kerr.CoordinatorNotAvailable) {
		t.Errorf("got %v", err)
	}
	if offset, staged, _ := n.offset("x"); n.describe("x") != before || offset != 0 || !staged {
		t.Errorf("the state is %+v, and the offset %d (staged: %v)", n.describe("x"), offset, staged)
	}
	n = n.powerCycle()
	must(t, n.end(c, true))
	n.wantNothingOpen()
}

func TestTheWidestTransactionCanEnd(t *testing.T) {
	n := bootWithTopics(t, 1)
	wide := make([]state.Partition, n.store.MaxMarkers())
	for i := range wide {
		wide[i] = state.Partition{Topic: strings.Repeat("w", 249), Index: int32(i)}
	}
	must(t, n.topics.Edit(t.Context(), catalog.Commit, 1, func(d *catalog.Draft, _ int) error {
		_, err := d.Create(wide[0].Topic, len(wide), nil)
		return err
	})[0])
	c := n.begin("x") // has three partitions
	if err := n.AddPartitions(t.Context(), c.Claim, wide[2:]); !errors.Is(err, kerr.PolicyViolation) {
		t.Errorf("one partition too many got %v", err)
	}
	must(t, n.AddPartitions(t.Context(), c.Claim, wide[3:]))
	must(t, n.end(c, true))
	n.wantNothingOpen()
}

func TestTimeoutAndExpiry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(30 * 365 * 24 * time.Hour) // to a date that a clock which has been set could show
		n := bootWithTopics(t, 1)
		n.begin("x")
		time.Sleep(45 * time.Second)
		n = n.powerCycle()
		time.Sleep(11 * time.Second)
		n.wantPhase("x", state.Ongoing)
		time.Sleep(10 * time.Second)
		n.wantNothingOpen() // with no request to start the commit
		n.wantPhase("x", state.Aborted)

		time.Sleep(61 * time.Minute)
		n.wantPhase("x", state.Aborted)
		time.Sleep(time.Hour)
		if r := n.powerCycle().describe("x"); r != nil {
			t.Errorf("%+v has not expired", r)
		}
	})
}

func TestATransactionOutlivesItsTopics(t *testing.T) {
	n := bootWithTopics(t, 1)
	c := n.begin("x")
	must(t, errors.Join(n.topics.Edit(t.Context(), catalog.Commit, 2, func(d *catalog.Draft, i int) error {
		return d.Delete(n.topics.Topic([]string{"in", "out"}[i]))
	})...))
	must(t, n.end(c, true))
	for range 2 {
		if offset, staged, _ := n.offset("x"); offset != 0 || staged {
			t.Errorf("a deleted topic has the offset %d (staged: %v)", offset, staged)
		}
		n = n.powerCycle()
	}
}

// With an id lock that simulated time cannot wait for, this hangs, and now and then so does the simulation.
func TestATimeoutWaitsForAWriteThatIsHeldUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := bootWithTopics(t, 1)
		c := n.begin("x")
		_, err := n.Write(c.Claim, outputs[0], nil, func() (storage.Seq, error) {
			time.Sleep(2 * timeoutMillis * time.Millisecond)
			n.wantPhase("x", state.Ongoing)
			return 0, nil
		})
		must(t, err)
		synctest.Wait()
		n.wantPhase("x", state.Aborted)
	})
}

func TestAMarkerInTheCoordinatorsOwnLogIsNotTakenForDamage(t *testing.T) {
	n := bootWithTopics(t, 1)
	c := n.begin("x")
	must(t, n.AddPartitions(t.Context(), c.Claim, []state.Partition{{Topic: topicname.Transactions}}))
	must(t, n.end(c, false))
	if n = n.powerCycle(); n.warnings.Len() > 0 {
		t.Errorf("recovery warned: %s", n.warnings)
	}
	n.wantPhase("x", state.Aborted)
}

func TestAnOperatorAbortsATransactionThatNoIDOwns(t *testing.T) {
	n := bootWithTopics(t, 1)
	var orphan storage.Change
	orphan.Append(n.logOf(outputs[0]), protocol.NewTransactionalBatch(77, 3, 0, protocol.Record{}))
	seq, err := n.store.Apply(&orphan)
	must(t, n.shell.Await(t.Context(), seq, err))
	must(t, n.Abort(t.Context(), Abort{Partition: outputs[0], Producer: state.Producer{ID: 77, Epoch: 3}}))
	n.wantNothingOpen()
}
