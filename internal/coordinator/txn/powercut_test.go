package txn

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/coordinator/txn/state"
	"skerry/protocol"
	"skerry/storage"
)

const inputs = 8

// A copier consumes the input, and writes each record in upper case to both
// outputs, in a transaction with its offset. It aborts some of its attempts.
type copier struct {
	*client
	id   string
	flow state.Flow

	// the offset after the last commit that it was told of, and the furthest that a read showed
	acked, seen int64
	committing  bool         // a commit got no answer
	late        *state.Claim // that of an earlier transaction
}

func (c *copier) run(n *node, random *rand.Rand) (err error) {
	if c.client, err = n.connect(c.id, c.flow); err != nil {
		return err
	}
	for {
		offset, _, err := n.offset(c.id)
		if err != nil || offset == inputs {
			return err
		}
		input, err := n.readCommitted(state.Partition{Topic: "in"})
		if err != nil {
			return err
		}
		if err := c.copy(n, input[""][offset], offset+1, random.IntN(4) > 0); err != nil {
			return err
		}
	}
}

func (c *copier) copy(n *node, value string, next int64, commit bool) error {
	for _, to := range outputs {
		if err := n.produce(c.client, to, []byte(strings.ToUpper(value))); err != nil {
			return err
		}
	}
	if err := n.sendOffset(c.client, next); err != nil {
		return err
	}
	claim := c.Claim
	c.committing = commit
	var watching sync.WaitGroup
	defer watching.Wait()
	watching.Go(func() { c.watch(n) })
	if err := n.end(c.client, commit); err != nil {
		return err
	}
	c.committing, c.late = false, &claim
	if commit {
		c.acked = next
	}
	return nil
}

// watch notes how much of the copier's work a consumer and an offset fetch are shown while a transaction ends.
func (c *copier) watch(n *node) {
	if offset, _, err := n.offset(c.id); err == nil {
		c.seen = max(c.seen, offset)
	}
	if values, err := n.readCommitted(outputs[0]); err == nil {
		c.seen = max(c.seen, int64(len(values[c.id])))
	}
	n.wantOrderedBounds()
}

// The log start is at most the last stable offset, which is at most the high watermark.
func (n *node) wantOrderedBounds() {
	for _, topic := range n.topics.Topics() {
		for _, log := range topic.Partitions {
			if b := log.Bounds(); b.Start > b.Stable || b.Stable > b.End {
				n.t.Errorf("a log of %s has the bounds %+v", topic.Name, b)
			}
		}
	}
}

// inputValue is large at times, to take the journal through a checkpoint.
func inputValue(i int) string { return fmt.Sprint("value ", i, strings.Repeat("x", i%3*6000)) }

func TestPowerCutAtEveryWrite(t *testing.T) {
	seeds := uint64(1)
	if os.Getenv("SKERRY_SOAK") == "1" {
		seeds = 30
	}
	for seed := range seeds {
		step := 1
		for finished := false; !finished && !t.Failed(); step++ {
			synctest.Test(t, func(t *testing.T) {
				finished = cutPowerAt(t, seed, step)
				if t.Failed() {
					t.Logf("seed %d, step %d", seed, step)
				}
			})
		}
		t.Logf("seed %d: %d power cuts", seed, step-1)
	}
}

// cutPowerAt reports whether the workload ended before that step came.
func cutPowerAt(t *testing.T, seed uint64, step int) (finished bool) {
	n := bootWithTopics(t, seed<<32|uint64(step))
	var input storage.Change
	for i := range inputs {
		input.Append(n.logOf(state.Partition{Topic: "in"}),
			protocol.NewBatch(0, protocol.Record{Value: []byte(inputValue(i))}))
	}
	seq, err := n.store.Apply(&input)
	must(t, n.shell.Await(t.Context(), seq, err))
	synctest.Wait()
	n.disk.CutPowerAt(step)

	copiers := []*copier{{id: "explicit", flow: state.Explicit}, {id: "implicit", flow: state.Implicit}}
	errs := make([]error, len(copiers))
	var running sync.WaitGroup
	for i, c := range copiers {
		running.Go(func() { errs[i] = c.run(n, rand.New(rand.NewPCG(seed, uint64(i)))) })
	}
	running.Wait()

	n = n.powerCycle()
	n.wantOrderedBounds()
	for _, c := range copiers {
		c.wantSurvived(n)
	}
	for _, c := range copiers {
		c.resume(n, step%2 == 0)
	}
	n.wantNothingOpen()
	for _, c := range copiers {
		c.wantCopied(n, true)
		must(t, c.run(n, rand.New(rand.NewPCG(seed, 2))))
		if copied := c.wantCopied(n, true); copied != inputs {
			t.Errorf("%s copied %d records in the end", c.id, copied)
		}
	}
	return errors.Join(errs...) == nil
}

// An offset that was acknowledged or read survives, and no other takes effect unless its commit was asked for.
func (c *copier) wantSurvived(n *node) {
	most := c.acked
	if c.committing {
		most++
	}
	if offset := c.wantCopied(n, false); offset < max(c.acked, c.seen) || offset > most {
		n.t.Errorf("%s has the offset %d, but %d was acknowledged and %d was read", c.id, offset, c.acked, c.seen)
	}
}

// A committed read shows nothing open or aborted, and records and offsets commit
// together: each output holds each input before the offset once. While another's
// transaction is open, it may hide the last of them. The result is that offset.
func (c *copier) wantCopied(n *node, settled bool) int64 {
	offset, staged, err := n.offset(c.id)
	must(n.t, err)
	var want []string
	for i := range int(offset) {
		want = append(want, strings.ToUpper(inputValue(i)))
	}
	for _, p := range outputs {
		values, err := n.readCommitted(p)
		must(n.t, err)
		got, visible := values[c.id], want
		if !settled {
			visible = want[:min(len(want), len(got))]
		}
		if !slices.Equal(got, visible) || settled && staged {
			n.t.Errorf("%s has the offset %d (staged: %v), and %v holds %.7q", c.id, offset, staged, p, got)
		}
	}
	return offset
}

// resume has the client of before the power cut either retry its commit or be replaced.
func (c *copier) resume(n *node, retry bool) {
	before := n.describe(c.id)
	if c.flow == state.Implicit && c.late != nil {
		// A late EndTxn cannot end a later transaction.
		_, _ = n.End(n.t.Context(), *c.late, true)
		_, _ = n.End(n.t.Context(), *c.late, false)
		if after := n.describe(c.id); after != before {
			n.t.Errorf("a late EndTxn took %+v to %+v", before, after)
		}
	}
	if retry && c.committing {
		must(n.t, n.end(c.client, true))
		if offset, _, _ := n.offset(c.id); offset != c.acked+1 {
			n.t.Errorf("%s has the offset %d after a retried commit of %d", c.id, offset, c.acked+1)
		}
	}
	_, err := n.connect(c.id, c.flow)
	must(n.t, err)
	if c.Producer == state.NoProducer {
		return
	}
	// A fenced producer changes nothing.
	before = n.describe(c.id)
	for _, err := range []error{
		n.produce(c.client, outputs[0], nil), n.sendOffset(c.client, inputs), n.end(c.client, true),
		n.end(c.client, false),
	} {
		if !errors.Is(err, kerr.ProducerFenced) && !errors.Is(err, kerr.InvalidProducerEpoch) ||
			n.describe(c.id) != before {
			n.t.Errorf("the fenced %s got %v, and left %+v", c.id, err, n.describe(c.id))
		}
	}
}
