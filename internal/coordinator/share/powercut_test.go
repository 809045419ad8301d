package share

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"skerry/internal/coordinator/share/window"
	"skerry/protocol"
)

// A ledger is what the clients of the workload were told, by the records' values.
type ledger struct {
	mu                 sync.Mutex
	produced           []string
	delivered, settled map[string]bool // settled: its acceptance or rejection was acknowledged
}

// A record's value says what is done with it.
var fates = []string{
	"accept", "reject", "retry", "accept-late skerry-delay=%dms", "reject-late skerry-delay=%dms",
	"expire skerry-ttl=0",
}

func (l *ledger) produce(n *node) (finished bool) {
	for batch := range 10 {
		var texts []string
		for i, fate := range fates {
			texts = append(texts, fmt.Sprintf("%d:%s",
				batch*len(fates)+i, strings.Replace(fate, "%d", fmt.Sprint(900-90*batch+200*(i%2)), 1)))
		}
		if n.append(protocol.NewBatch(time.Now().UnixMilli(), records(texts)...)) != nil {
			return false
		}
		for _, text := range texts {
			l.produced = append(l.produced, strings.Fields(text)[0])
		}
		time.Sleep(30 * time.Millisecond)
	}
	return true
}

// consume works until the queue has been quiet for a while, or something fails.
func (l *ledger) consume(w *worker) (finished bool) {
	for w.limit = 8; ; {
		got, err := w.poll(2 * time.Second)
		if err != nil || len(got) == 0 {
			return err == nil
		}
		var all []window.Ack
		var settled []string
		l.mu.Lock()
		for _, d := range got {
			if l.settled[d.value] || strings.Contains(d.value, "expire") {
				w.t.Errorf("%s was delivered, though it was finished or had expired", d.value)
			}
			kind := window.Accept
			if strings.Contains(d.value, "reject") {
				kind = window.Reject
			} else if strings.Contains(d.value, "retry") && d.deliveries == 1 {
				kind = window.Release
			}
			all = append(all, acks(kind, d.offset, d.offset))
			if kind != window.Release {
				l.delivered[d.value], settled = true, append(settled, d.value)
			}
		}
		l.mu.Unlock()
		if w.ack(all...) != nil {
			return false
		}
		l.mu.Lock()
		for _, value := range settled {
			l.settled[value] = true
		}
		l.mu.Unlock()
	}
}

func TestPowerCutAtEveryWrite(t *testing.T) {
	seeds, stride := uint64(1), 3
	if os.Getenv("SKERRY_SOAK") == "1" {
		seeds, stride = 10, 1
	}
	for seed := range seeds {
		for step, finished := 1, false; !finished && !t.Failed(); step += stride {
			synctest.Test(t, func(t *testing.T) { finished = cutPowerAt(t, seed<<32|uint64(step), step) })
		}
	}
}

// cutPowerAt reports whether the workload ended before that step came.
func cutPowerAt(t *testing.T, seed uint64, step int) (finished bool) {
	n := bootQueue(t, seed, deadLetters, "errors.deadletterqueue.copy.record.enable=true")
	n.createTopic("dlq.t", "errors.deadletterqueue.group.enable=true")
	synctest.Wait()
	n.disk.CutPowerAt(step)

	l := ledger{delivered: map[string]bool{}, settled: map[string]bool{}}
	var done [3]bool
	var running sync.WaitGroup
	running.Go(func() { done[0] = l.produce(n) })
	running.Go(func() { done[1] = l.consume(n.worker("a")) })
	running.Go(func() { done[2] = l.consume(n.worker("b")) })
	running.Wait()
	finished = done == [3]bool{true, true, true} && n.store.Err() == nil

	n = n.powerCycle()
	if !l.consume(n.worker("c")) {
		t.Errorf("seed %d, step %d: the queue does not work after the cut", seed, step)
	}
	letters := map[string]int{}
	for _, letter := range n.letters("dlq.t") {
		letters[strings.Fields(letter)[0]]++
	}
	for _, value := range l.produced {
		expires, wantLetters := strings.Contains(value, "expire"), 0
		if expires || strings.Contains(value, "reject") {
			wantLetters = 1
		}
		if l.delivered[value] == expires || letters[value] != wantLetters {
			t.Errorf("seed %d, step %d: %s: delivered is %v, with %d dead letters",
				seed, step, value, l.delivered[value], letters[value])
		}
	}
	if s := n.queueStatus(); s.Lag()+s.DeadWaiting != 0 {
		t.Errorf("seed %d, step %d: work is left: %+v", seed, step, s)
	}
	return finished
}
