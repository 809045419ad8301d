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
	"skerry/internal/catalog/topicname"
	"skerry/internal/coordinator/caller"
	"skerry/internal/coordinator/group"
	"skerry/internal/coordinator/offsets"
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
	// These many clients come and go in each shift of a day.
	producersPerShift, groupsPerShift, transactionalIDsPerShift = 120, 28, 60
)

// A yearModel holds what the clients have been told, for as long as the broker has to remember it.
type yearModel struct {
	logs   map[string]*expectedLog // of each topic's first partition
	groups map[string]*expectedGroup
	// checkpoints are the transactions of short-lived ids, oldest first.
	checkpoints []checkpoint
	// standing is the producer of the only long-lived transactional id.
	standing state.Producer
	seen     struct{ producers, groups, transactionalIDs, lostObjects, lostRecords int }
}

type expectedLog struct {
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

type expectedGroup struct {
	topic   string
	offsets []int64 // by partition
	at      time.Time
}

type checkpoint struct {
	state.Claim
	commit bool
	at     time.Time
}

func newYearModel() yearModel {
	return yearModel{logs: map[string]*expectedLog{}, groups: map[string]*expectedGroup{}, standing: state.NoProducer}
}

func valueAt(topic string, offset int64) string { return topic + "@" + strconv.FormatInt(offset, 10) }

func (l *siteYear) createTopics() {
	l.createTopic(cronTopic, 1, shortRetention, nil)
	l.createTopic(sinkTopic, 1, shortRetention, nil)
	l.createTopic(ledgerTopic, 1, 0, nil)
	l.createTopic(tableTopic, 1, 0, settings.Values{"cleanup.policy": "compact"})
	l.createTopic(wideTopic, widePartitions, 0, nil)
	for _, name := range []string{topicname.Offsets, topicname.Transactions} {
		own := settings.Values{"cleanup.policy": "compact", "internal.segment.bytes": "500000"}
		l.check("create "+name, l.box.createTopic(l.ctx, name, 1, own))
	}
}

func (l *siteYear) createTopic(name string, partitions int, retention time.Duration, own settings.Values) {
	values := settings.Values{
		"segment.ms": "43200000", "local.retention.ms": "86400000",
		"retention.ms": strconv.FormatInt(cmp.Or(retention.Milliseconds(), -1), 10),
	}
	maps.Copy(values, own)
	l.check("create "+name, l.box.createTopic(l.ctx, name, partitions, values))
	l.logs[name] = &expectedLog{retention: retention}
}

func (l *siteYear) deleteTopic(name string) {
	topic := l.box.topics.Topic(name)
	remove := func(d *catalog.Draft, _ int) error { return d.Delete(topic) }
	l.check("delete "+name, l.box.topics.Edit(l.ctx, catalog.Commit, 1, remove)[0])
	delete(l.logs, name)
	maps.DeleteFunc(l.groups, func(_ string, g *expectedGroup) bool { return g.topic == name })
}

func dailyTopic(day int) string { return "day-" + strconv.Itoa(day) }

// runWorkload runs a day's clients. It takes ten hours, and leaves the others for the night's events.
func (l *siteYear) runWorkload() {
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
func (l *siteYear) write(topic string, from state.Producer, transactional bool) (storage.Seq, error) {
	expected, log := l.logs[topic], l.box.topics.Topic(topic).Partition(0)
	e := entry{offset: expected.end, at: time.Now(), key: byte(l.random.IntN(8))}
	r := protocol.Record{Key: []byte{e.key}, Value: []byte(valueAt(topic, e.offset))}
	batch := producerBatch(from, 0, transactional, r)
	stored, err := log.Append(slices.Clone(batch), l.box.clock.Now())
	if err == nil && oneIn(l.random, 10) {
		stored, err = log.Append(batch, l.box.clock.Now())
	}
	if err == nil && stored.Offset != e.offset {
		err = fmt.Errorf("the record for offset %d of %s is at %d", e.offset, topic, stored.Offset)
	}
	expected.entries, expected.end = append(expected.entries, e), expected.end+1
	return stored.Seq, err
}

// produceOnce acts as a command that starts, sends one record and exits.
func (l *siteYear) produceOnce(topic string) {
	l.seen.producers++
	seq, err := l.write(topic, state.Producer{ID: l.box.store.NewID()}, false)
	l.check("produce", cmp.Or(err, l.box.store.Wait(l.ctx, seq)))
}

func (l *siteYear) randomID() string {
	return fmt.Sprintf("%016x%016x", l.random.Uint64(), l.random.Uint64())
}

// consumeOnce acts as a program that uses a random group id once.
func (l *siteYear) consumeOnce() {
	l.seen.groups++
	if oneIn(l.random, 20) {
		l.commitOffsets(l.randomID(), wideTopic, widePartitions)
	} else {
		l.commitOffsets(l.randomID(), pick(l.random, wideTopic, wideTopic, dailyTopic(l.today)), 1+l.random.IntN(4))
	}
}

func (l *siteYear) commitOffsets(groupID, topic string, partitions int) {
	expected := &expectedGroup{topic: topic, at: time.Now()}
	var records []offsets.Record
	for i := range partitions {
		r := position(l.box, topic, l.random.Int64N(1_000_000), "")[0]
		r.Partition = int32(i)
		records, expected.offsets = append(records, r), append(expected.offsets, r.Offset)
	}
	from := caller.Member{Group: groupID, Generation: -1}
	l.check("commit offsets", l.box.groups.Commit(l.ctx, from, group.BrokerRetention, records))
	l.groups[groupID] = expected
}

// takeCheckpoint acts as a stream processor that uses a new transactional id for each checkpoint.
func (l *siteYear) takeCheckpoint() {
	l.seen.transactionalIDs++
	c := checkpoint{commit: !oneIn(l.random, 10), at: time.Now()}
	c.Claim = state.Claim{
		ID: l.randomID(), Producer: state.NoProducer, Flow: pick(l.random, state.Explicit, state.Implicit),
	}
	c.Producer = l.initialize(c.Claim)
	l.transact(c.Claim, c.commit)
	l.checkpoints = append(l.checkpoints, c)
}

func (l *siteYear) initialize(from state.Claim) state.Producer {
	producer, err := l.box.transactions.Init(l.ctx, from, 60_000)
	l.check("initialize a transactional id", err)
	return producer
}

// transact writes one record, and returns who the client goes on as.
func (l *siteYear) transact(from state.Claim, commit bool) state.Producer {
	to, transactions := state.Partition{Topic: sinkTopic}, l.box.transactions
	if from.Flow == state.Explicit {
		l.check("enrol a partition", transactions.AddPartitions(l.ctx, from, []state.Partition{to}))
	}
	_, err := transactions.Write(from, to, nil, func() (storage.Seq, error) {
		return l.write(sinkTopic, from.Producer, true)
	})
	l.check("produce in a transaction", err)
	next, err := transactions.End(l.ctx, from, commit)
	l.check("end a transaction", err)
	expected := l.logs[sinkTopic]
	expected.entries[len(expected.entries)-1].aborted = !commit
	expected.end++ // the marker
	return next
}

// runStandingTransaction is a nightly job, which stays connected while thousands of other ids come and go.
func (l *siteYear) runStandingTransaction() {
	from := state.Claim{ID: standingID, Producer: l.standing, Flow: state.Implicit}
	if from.Producer == state.NoProducer {
		from.Producer = l.initialize(from)
	}
	l.standing = l.transact(from, true)
}

// recommit ends old transactions again, as a stream processor does when it goes back to a checkpoint.
func (l *siteYear) recommit() {
	l.checkpoints = slices.DeleteFunc(l.checkpoints, func(c checkpoint) bool { return time.Since(c.at) >= week })
	for _, c := range []checkpoint{l.checkpoints[0], pick(l.random, l.checkpoints...)} {
		_, err := l.box.transactions.End(l.ctx, c.Claim, c.commit)
		l.check(fmt.Sprintf("end a transaction again after %v", time.Since(c.at)), err)
	}
}
