//go:build conformance

package differential

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestRandomSequences(t *testing.T) {
	seeds := uint64(8)
	if os.Getenv("SKERRY_SOAK") == "1" {
		seeds = 300
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			compare(t, nil, func(c *client) { newWalk(c, seed).run(400) })
		})
	}
}

// walk is a random sequence of requests, at random versions, on a few topics, producers and groups.
type walk struct {
	*client
	rng       *rand.Rand
	step      string
	topics    []topic
	producers []walkProducer
	members   []*member
	ends      map[partition]int64
}

type walkProducer struct {
	id    int64
	epoch int16
	next  map[partition]int32
}

func newWalk(c *client, seed uint64) *walk {
	w := &walk{client: c, rng: rand.New(rand.NewPCG(seed, 0)), ends: map[partition]int64{}}
	for i := range 2 {
		w.topics = append(w.topics, c.topic(fmt.Sprint("t", i), 2))
		w.producers = append(w.producers, walkProducer{id: c.producerID(), next: map[partition]int32{}})
		w.members = append(w.members, c.member(fmt.Sprint("g", i), fmt.Sprint("m", i)))
	}
	w.members[1].instance = new("static")
	return w
}

func (w *walk) run(steps int) {
	moves := []func(){
		w.produce, w.produce, w.produce, w.produceIdempotently, w.produceIdempotently, w.read, w.read, w.look,
		w.offsets, w.group, w.group,
	}
	for i := range steps {
		for _, key := range advertisedKeys() {
			// A generator for each key, so that serving a new API leaves a seed's sequence as it was.
			versions := shared(key)
			w.use(key, versions.min+
				int16(rand.New(rand.NewPCG(uint64(i), uint64(key))).IntN(int(versions.max-versions.min)+1)))
		}
		w.step = fmt.Sprint("step ", i)
		if w.oneIn(25) {
			w.administer()
		} else {
			pick(w, moves...)()
		}
	}
}

func pick[T any](w *walk, from ...T) T { return from[w.rng.IntN(len(from))] }

func (w *walk) oneIn(n int) bool { return w.rng.IntN(n) == 0 }

// partition sometimes returns one that does not exist yet.
func (w *walk) partition() partition { return pick(w, w.topics...).p(pick[int32](w, 0, 0, 0, 1, 1, 2)) }

// position returns a partition with an offset in its log or just outside.
func (w *walk) position() partition {
	p := w.partition()
	return p.topic.at(p.index, int64(w.rng.Float64()*float64(w.ends[p]+3))-1)
}

func (w *walk) batch() batch {
	records := make([]kmsg.Record, 1+w.rng.IntN(4))
	for i := range records {
		records[i] = record(w.rng.Int64N(1000), strings.Repeat(pick(w, "a", "b"), pick(w, 0, 10, 300)))
		if w.oneIn(10) {
			records[i].Key = nil
		}
	}
	return newBatch(records...).compressed(w.rng.IntN(len(codecs)))
}

func (w *walk) send(b batch, p partition) (stored bool) {
	result := w.ask(w.step, produce(b.bytes(), p)).(*kmsg.ProduceResponse).Topics[0].Partitions[0]
	if result.ErrorCode == 0 {
		w.ends[p] = max(w.ends[p], result.BaseOffset+int64(b.NumRecords))
	}
	return result.ErrorCode == 0
}

func (w *walk) produce() { w.send(w.batch(), w.partition()) }

func (w *walk) produceIdempotently() {
	producer, p, b := &w.producers[w.rng.IntN(len(w.producers))], w.partition(), w.batch()
	if w.oneIn(20) {
		producer.epoch++
		clear(producer.next)
	}
	epoch, sequence := max(producer.epoch-pick[int16](w, 0, 0, 0, 0, 0, 1), 0),
		max(producer.next[p]+pick[int32](w, 0, 0, 0, 0, 1, -1), 0)
	if w.ends[p] == 0 {
		sequence = 0 // anything else is a listed difference, after which the logs would part
	}
	if b = b.from(producer.id, epoch, sequence); w.send(b, p) {
		producer.next[p] = sequence + b.NumRecords
	}
	if w.oneIn(3) {
		w.send(b, p)
	}
}

func (w *walk) read() {
	positions := []partition{w.position()}
	for range 2 {
		p := w.position()
		if !slices.ContainsFunc(positions, func(q partition) bool { return q.topic == p.topic && q.index == p.index }) {
			positions = append(positions, p)
		}
	}
	request := fetch(positions...)
	// These limits avoid the listed differences that come of Kafka's cutting batches.
	if request.IsolationLevel = pick[int8](w, 0, 0, 1); request.IsolationLevel == 0 {
		request.MaxBytes = pick[int32](w, 1, 1<<20, 1<<20)
		request.Topics[0].Partitions[0].PartitionMaxBytes = pick[int32](w, 1, 500, 1<<20)
	}
	w.ask(w.step, request)
}

func (w *walk) look() {
	p := w.partition()
	w.ask(w.step, pick[kmsg.Request](w,
		listOffsets(p.topic.at(p.index, pick[int64](w, latest, earliest, maxTimestamp))),
		listOffsets(p.topic.at(p.index, then+w.rng.Int64N(1100))),
		listOffsets(p.topic.at(p.index, then+900+w.rng.Int64N(100))),
		endOfEpoch(p), describeProducers(p), metadata(p.name), deleteRecords(w.position())))
}

func (w *walk) offsets() {
	m := pick(w, w.members...)
	w.ask(w.step, pick[kmsg.Request](w,
		commit(m.group, w.position()), m.commit(w.position(), w.position()), m.commit(w.position()),
		fetchOffsets(m.group), fetchOffsets(m.group, w.partition()), deleteOffsets(m.group, w.partition())))
}

// group keeps each group to one member, so that no request has to wait for another.
func (w *walk) group() {
	m := pick(w, w.members...)
	if m.instance != nil {
		w.use(kmsg.JoinGroup, max(w.version(kmsg.JoinGroup), 5))
	}
	if w.oneIn(3) {
		heartbeat := w.quietly(m.heartbeat()).(*kmsg.HeartbeatResponse)
		if heartbeat.ErrorCode == kerr.UnknownMemberID.Code || m.instance != nil && w.oneIn(2) {
			m.id = ""
		}
		m.metadata = []byte(pick(w, "same", "same", "other"))
		finishJoins(w.step, m.startJoin())
		return
	}
	w.ask(w.step, pick[kmsg.Request](w,
		m.sync(m), m.sync(m), m.heartbeat(), m.leave(), describeGroups(m.group),
		new(kmsg.ListGroupsRequest), &kmsg.DeleteGroupsRequest{Groups: []string{m.group}}))
}

func (w *walk) administer() {
	i := w.rng.IntN(len(w.topics))
	t := w.topics[i]
	switch w.rng.IntN(6) {
	case 0:
		w.change(w.step, createPartitions(growTo(t.name, 3)))
	case 1:
		w.change(w.step, deleteTopics(t.name))
		w.topics[i] = w.topic(strings.TrimPrefix(t.name, w.prefix), 2)
	default:
		changed := pick(w, "max.message.bytes=400", "max.message.bytes=100000", "message.timestamp.before.max.ms=1000",
			"retention.bytes=100000000")
		w.change(w.step, pick[kmsg.Request](w, t.resource().alter(opSet, changed), t.resource().replace(changed),
			t.resource().replace()))
		w.ask(w.step, t.resource().describe())
	}
}
