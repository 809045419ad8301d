package simulation

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"skerry/internal/catalog"
	"skerry/internal/catalog/settings"
	"skerry/internal/coordinator/group"
	"skerry/internal/coordinator/group/classic"
	"skerry/internal/coordinator/group/offsets"
	"skerry/internal/coordinator/txn/state"
	"skerry/protocol"
	"skerry/storage"
)

const (
	cronTopic   = "cron"   // each record is from a new producer
	sinkTopic   = "sink"   // each record is from a new transactional id
	ledgerTopic = "ledger" // kept for ever
	wideTopic   = "wide"   // has no records, only offsets

	widePartitions = 200
	shortRetention = 2 * day
	standingGroup  = "standing"
	standingID     = "standing"

	shiftsPerDay = 10
	// In each shift, so many clients come and go.
	producersPerShift, groupsPerShift, transactionalIDsPerShift = 120, 28, 60
)

// The books hold what a life's clients have been told, for as long as the broker has to.
type books struct {
	logs   map[string]*logBook // of each topic's first partition
	groups map[string]*groupBook
	// checkpoints are the transactions of short-lived ids, oldest first.
	checkpoints []checkpoint
	// standing is the producer of the one transactional id that stays.
	standing state.Producer
	seen     struct{ producers, groups, transactionalIDs, lostObjects, lostRecords int }
}

type logBook struct {
	retention time.Duration // 0 for ever
	entries   []entry
	end       int64
}

// An entry is a record, whose value is made of its offset.
type entry struct {
	offset  int64
	at      time.Time
	key     byte
	aborted bool
}

type groupBook struct {
	topic   string
	offsets []int64 // by partition
	at      time.Time
}

type checkpoint struct {
	state.Claim
	commit bool
	at     time.Time
}

func newBooks() books {
	return books{logs: map[string]*logBook{}, groups: map[string]*groupBook{}, standing: state.Nobody}
}

func valueAt(topic string, offset int64) string { return topic + "@" + strconv.FormatInt(offset, 10) }

func (l *life) createTopics() {
	l.createTopic(cronTopic, 1, shortRetention, nil)
	l.createTopic(sinkTopic, 1, shortRetention, nil)
	l.createTopic(ledgerTopic, 1, 0, nil)
	l.createTopic(tableTopic, 1, 0, settings.Values{"cleanup.policy": "compact"})
	l.createTopic(wideTopic, widePartitions, 0, nil)
	for _, name := range []string{catalog.OffsetsTopic, catalog.TransactionsTopic} {
		own := settings.Values{"cleanup.policy": "compact", "internal.segment.bytes": "500000"}
		l.check("create "+name, l.box.createTopic(l.ctx, name, 1, own))
	}
}

func (l *life) createTopic(name string, partitions int, retention time.Duration, own settings.Values) {
	values := settings.Values{
		"segment.ms": "43200000", "local.retention.ms": "86400000",
		"retention.ms": strconv.FormatInt(cmp.Or(retention.Milliseconds(), -1), 10),
	}
	maps.Copy(values, own)
	l.check("create "+name, l.box.createTopic(l.ctx, name, partitions, values))
	l.logs[name] = &logBook{retention: retention}
}

func (l *life) deleteTopic(name string) {
	topic := l.box.topics.Topic(name)
	remove := func(d *catalog.Draft, _ int) error { return d.Delete(topic) }
	l.check("delete "+name, l.box.topics.Edit(l.ctx, catalog.Commit, 1, remove)[0])
	delete(l.logs, name)
	maps.DeleteFunc(l.groups, func(_ string, g *groupBook) bool { return g.topic == name })
}

func dailyTopic(day int) string { return "day-" + strconv.Itoa(day) }

// workADay takes ten hours, and leaves the rest for the night's events.
func (l *life) workADay() {
	l.createTopic(dailyTopic(l.today), 4, 0, nil)
	if l.today > 3 {
		l.deleteTopic(dailyTopic(l.today - 3))
	}
	for range shiftsPerDay {
		for range producersPerShift {
			l.produceOnce(cronTopic)
		}
		for range groupsPerShift {
			l.consumeOnce()
		}
		for range transactionalIDsPerShift {
			l.takeCheckpoint()
		}
		l.produceOnce(tableTopic)
		l.produceOnce(dailyTopic(l.today))
		time.Sleep(time.Hour)
	}
	l.produceOnce(ledgerTopic)
	l.commitOffsets(standingGroup, wideTopic, widePartitions)
	l.runStandingTransaction()
	l.recommit()
}

// write appends a producer's first batch to a topic, and sends it again as after a lost reply.
func (l *life) write(topic string, from state.Producer, transactional bool) (storage.Seq, error) {
	book, log := l.logs[topic], l.box.topics.Topic(topic).Partition(0)
	e := entry{offset: book.end, at: time.Now(), key: byte(l.random.IntN(8))}
	r := protocol.Record{Key: []byte{e.key}, Value: []byte(valueAt(topic, e.offset))}
	batch := producerBatch(from, 0, transactional, r)
	stored, err := log.Append(slices.Clone(batch), l.box.clock.Now())
	if err == nil && oneIn(l.random, 10) {
		stored, err = log.Append(batch, l.box.clock.Now())
	}
	if err == nil && stored.Offset != e.offset {
		err = fmt.Errorf("the record for offset %d of %s is at %d", e.offset, topic, stored.Offset)
	}
	book.entries, book.end = append(book.entries, e), book.end+1
	return stored.Seq, err
}

// produceOnce is a run of a command that sends one record.
func (l *life) produceOnce(topic string) {
	l.seen.producers++
	seq, err := l.write(topic, state.Producer{ID: l.box.store.NewID()}, false)
	l.check("produce", cmp.Or(err, l.box.store.Wait(l.ctx, seq)))
}

func (l *life) randomID() string {
	return fmt.Sprintf("%016x%016x", l.random.Uint64(), l.random.Uint64())
}

// consumeOnce is a run of a program that takes a random group id.
func (l *life) consumeOnce() {
	l.seen.groups++
	if oneIn(l.random, 20) {
		l.commitOffsets(l.randomID(), wideTopic, widePartitions)
	} else {
		l.commitOffsets(l.randomID(), pick(l.random, wideTopic, wideTopic, dailyTopic(l.today)), 1+l.random.IntN(4))
	}
}

func (l *life) commitOffsets(groupID, topic string, partitions int) {
	book := &groupBook{topic: topic, at: time.Now()}
	var records []offsets.Record
	for i := range partitions {
		r := position(l.box, topic, l.random.Int64N(1_000_000), "")[0]
		r.Partition = int32(i)
		records, book.offsets = append(records, r), append(book.offsets, r.Offset)
	}
	from := classic.Sender{Group: groupID, Generation: -1}
	l.check("commit offsets", l.box.groups.Commit(l.ctx, from, group.BrokerRetention, records))
	l.groups[groupID] = book
}

// takeCheckpoint is a stream processor's, which takes a new transactional id for each.
func (l *life) takeCheckpoint() {
	l.seen.transactionalIDs++
	c := checkpoint{commit: !oneIn(l.random, 10), at: time.Now()}
	c.Claim = state.Claim{ID: l.randomID(), Producer: state.Nobody, Flow: pick(l.random, state.Explicit, state.Implicit)}
	c.Producer = l.initialize(c.Claim)
	l.transact(c.Claim, c.commit)
	l.checkpoints = append(l.checkpoints, c)
}

func (l *life) initialize(from state.Claim) state.Producer {
	producer, err := l.box.transactions.Init(l.ctx, from, 60_000)
	l.check("initialize a transactional id", err)
	return producer
}

// transact writes one record, and returns who the client goes on as.
func (l *life) transact(from state.Claim, commit bool) state.Producer {
	to, transactions := state.Partition{Topic: sinkTopic}, l.box.transactions
	if from.Flow == state.Explicit {
		l.check("enrol a partition", transactions.Enrol(l.ctx, from, []state.Partition{to}))
	}
	_, err := transactions.Write(from, to, nil, func() (storage.Seq, error) { return l.write(sinkTopic, from.Producer, true) })
	l.check("produce in a transaction", err)
	next, err := transactions.End(l.ctx, from, commit)
	l.check("end a transaction", err)
	book := l.logs[sinkTopic]
	book.entries[len(book.entries)-1].aborted = !commit
	book.end++ // the marker
	return next
}

// runStandingTransaction is a nightly job, which stays connected while thousands of other ids come and go.
func (l *life) runStandingTransaction() {
	from := state.Claim{ID: standingID, Producer: l.standing, Flow: state.Implicit}
	if from.Producer == state.Nobody {
		from.Producer = l.initialize(from)
	}
	l.standing = l.transact(from, true)
}

// recommit ends old transactions again, as a stream processor does when it goes back to a checkpoint.
func (l *life) recommit() {
	l.checkpoints = slices.DeleteFunc(l.checkpoints, func(c checkpoint) bool { return time.Since(c.at) >= week })
	for _, c := range []checkpoint{l.checkpoints[0], pick(l.random, l.checkpoints...)} {
		_, err := l.box.transactions.End(l.ctx, c.Claim, c.commit)
		l.check(fmt.Sprintf("end a transaction again after %v", time.Since(c.at)), err)
	}
}
