package records

import (
	"fmt"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"
)

// partitioner sends a record to the partition that it names. It hashes the key of any other as the Java client does.
type partitioner struct {
	byKey kgo.TopicPartitioner
	// count is the topic's partitions, or 0 until the Kafka client has learnt that.
	count atomic.Int32
}

func newPartitioner() *partitioner {
	return &partitioner{byKey: kgo.StickyKeyPartitioner(nil).ForTopic("")}
}

func (p *partitioner) ForTopic(string) kgo.TopicPartitioner { return p }

func (p *partitioner) RequiresConsistency(r *kgo.Record) bool {
	return r.Partition != AnyPartition || p.byKey.RequiresConsistency(r)
}

func (p *partitioner) Partition(r *kgo.Record, count int) int {
	if r.Partition == AnyPartition {
		return p.byKey.Partition(r, count)
	}
	p.count.Store(int32(count))
	return int(r.Partition) // the Kafka client fails the record if there is no such partition
}

func (p *partitioner) OnNewBatch() { p.byKey.(kgo.TopicPartitionerOnNewBatch).OnNewBatch() }

// check returns an error if the topic is known to lack a partition.
func (p *partitioner) check(topic string, partition int32) error {
	if count := p.count.Load(); count == 0 || partition < count {
		return nil
	}
	return fmt.Errorf("topic %q has no partition %d; give it as many as the source has, with "+
		"`skerry topic alter %s --partitions N`, or pass --ignore-partition to choose by key", topic, partition, topic)
}
