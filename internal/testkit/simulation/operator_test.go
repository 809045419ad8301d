package simulation

import (
	"context"
	"maps"
	"strconv"

	"skerry/internal/catalog"
	"skerry/internal/catalog/settings"
	"skerry/internal/catalog/topicname"
	"skerry/internal/coordinator/caller"
	"skerry/internal/coordinator/group"
	"skerry/storage"
)

// An operator deletes records, and creates and deletes topics of its own.
type operator struct {
	actor
	scratch []*scratchTopic
}

// A scratchTopic is created, given an offset and deleted, one step after another.
type scratchTopic struct {
	name             string
	created, deleted fact
	mayBeDeleted     bool
}

func (o *operator) createTopics(b *box) {
	create := func(name string, partitions int, own settings.Values) {
		values := settings.Values{
			"internal.segment.bytes": "40000", "local.retention.ms": strconv.Itoa(pick(o.random, 1000, 15_000, 60_000)),
		}
		maps.Copy(values, own)
		o.must("create "+name, func() error { return b.createTopic(o.ctx, name, partitions, values) })
	}
	create(eventsTopic, 2, settings.Values{"internal.segment.bytes": pick(o.random, "40000", "1000000")})
	create(tableTopic, 1, settings.Values{
		"cleanup.policy": "compact", "min.cleanable.dirty.ratio": "0.1", "segment.ms": "8000",
		"delete.retention.ms": "5000",
	})
	create(recentTopic, 1, settings.Values{
		"retention.bytes": strconv.Itoa(recentBytes), "retention.ms": strconv.Itoa(int(recentAge.Milliseconds())),
	})
	for _, name := range []string{topicname.Offsets, topicname.Transactions} {
		create(name, 1, settings.Values{"cleanup.policy": "compact", "internal.segment.bytes": "3000"})
	}
}

func (b *box) createTopic(ctx context.Context, name string, partitions int, own settings.Values) error {
	return b.topics.Edit(ctx, catalog.Commit, 1, func(d *catalog.Draft, _ int) error {
		_, err := d.Create(name, partitions, own)
		return err
	})[0]
}

func (o *operator) act(b *box) {
	switch o.random.IntN(12) {
	case 0:
		o.trim(b, o.partitions[1])
	case 1:
		o.createScratch(b)
	case 2, 3:
		if len(o.scratch) > 0 {
			o.deleteScratch(b, pick(o.random, o.scratch...))
		}
	}
}

func (o *operator) trim(b *box, p *partition) {
	start := p.trimAsked + o.random.Int64N(max(p.ends.last()-p.trimAsked, 0)/2+1)
	p.trimAsked = start
	var change storage.Change
	change.Trim(b.logOf(p), start)
	var err error
	o.wait(func() {
		var seq storage.Seq
		if seq, err = b.store.Apply(&change); err == nil {
			err = b.store.Wait(o.ctx, seq)
		}
	})
	if o.succeeded("DeleteRecords", err) {
		p.trims.raise(start)
	}
}

func (o *operator) createScratch(b *box) {
	t := &scratchTopic{name: "scratch-" + strconv.Itoa(len(o.scratch))}
	o.scratch = append(o.scratch, t)
	var err error
	o.wait(func() { err = b.createTopic(o.ctx, t.name, 1, nil) })
	if !o.succeeded("CreateTopics", err) {
		return
	}
	t.created.learn(true)
	o.wait(func() {
		err = b.groups.Commit(o.ctx, caller.Member{Group: t.name, Generation: -1}, group.BrokerRetention,
			position(b, t.name, 0, ""))
	})
	o.succeeded("an offset commit", err)
}

func (o *operator) deleteScratch(b *box, t *scratchTopic) {
	topic := b.topics.Topic(t.name)
	if topic == nil || t.mayBeDeleted {
		return
	}
	t.mayBeDeleted = true
	var err error
	o.wait(func() {
		err = b.topics.Edit(o.ctx, catalog.Commit, 1, func(d *catalog.Draft, _ int) error { return d.Delete(topic) })[0]
	})
	if o.succeeded("DeleteTopics", err) {
		t.deleted.learn(true)
	}
}
