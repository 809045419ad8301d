package server_test

import (
	"encoding/binary"
	"hash/crc32"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/protocol"
)

// A transactor sends the requests of one incarnation of a transactional producer. Its methods return error codes.
type transactor struct {
	o         *operator
	id        string
	producer  int64
	epoch     int16
	sequences map[int32]int32 // the next in each partition of the topic "t"
}

func (o *operator) transactor(id string, timeoutMillis int32) *transactor {
	o.t.Helper()
	x := &transactor{o: o, id: id, producer: -1, epoch: -1}
	o.expect("InitProducerId", x.init(5, timeoutMillis), nil)
	return x
}

func (x *transactor) become(producer int64, epoch int16) {
	if producer != x.producer || epoch != x.epoch {
		x.producer, x.epoch, x.sequences = producer, epoch, map[int32]int32{}
	}
}

func (x *transactor) init(version int16, timeoutMillis int32) int16 {
	resp := request[*kmsg.InitProducerIDResponse](x.o, version, &kmsg.InitProducerIDRequest{
		TransactionalID: &x.id, TransactionTimeoutMillis: timeoutMillis, ProducerID: x.producer, ProducerEpoch: x.epoch,
	})
	if resp.ErrorCode == 0 {
		x.become(resp.ProducerID, resp.ProducerEpoch)
	}
	return resp.ErrorCode
}

func (x *transactor) enrol(version int16, partitions ...int32) (codes []int16) {
	resp := request[*kmsg.AddPartitionsToTxnResponse](x.o, version, &kmsg.AddPartitionsToTxnRequest{
		TransactionalID: x.id, ProducerID: x.producer, ProducerEpoch: x.epoch,
		Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: "t", Partitions: partitions}},
	})
	for _, p := range resp.Topics[0].Partitions {
		codes = append(codes, p.ErrorCode)
	}
	return codes
}

func (x *transactor) enrolOffsets(version int16) int16 {
	return request[*kmsg.AddOffsetsToTxnResponse](x.o, version, &kmsg.AddOffsetsToTxnRequest{
		TransactionalID: x.id, ProducerID: x.producer, ProducerEpoch: x.epoch, Group: "g",
	}).ErrorCode
}

// produceRequest has one record for each of the partitions.
func (x *transactor) produceRequest(partitions ...int32) *kmsg.ProduceRequest {
	topic := kmsg.ProduceRequestTopic{Topic: "t"}
	for _, partition := range partitions {
		const checksumAt, checkedFrom, sequenceAt = 17, 21, 53
		batch := protocol.NewTransactionalBatch(x.producer, x.epoch, time.Now().UnixMilli(), protocol.Record{})
		binary.BigEndian.PutUint32(batch[sequenceAt:], uint32(x.sequences[partition]))
		binary.BigEndian.PutUint32(batch[checksumAt:],
			crc32.Checksum(batch[checkedFrom:], crc32.MakeTable(crc32.Castagnoli)))
		topic.Partitions = append(topic.Partitions,
			kmsg.ProduceRequestTopicPartition{Partition: partition, Records: batch})
	}
	return &kmsg.ProduceRequest{
		TransactionID: &x.id, Acks: -1, TimeoutMillis: 60_000, Topics: []kmsg.ProduceRequestTopic{topic},
	}
}

func (x *transactor) produce(version int16, partition int32) int16 {
	code := request[*kmsg.ProduceResponse](x.o, version, x.produceRequest(partition)).Topics[0].Partitions[0].ErrorCode
	if code == 0 {
		x.sequences[partition]++
	}
	return code
}

// offsetRequest sets the offset of the group "g" in partition 0, as no member of it.
func (x *transactor) offsetRequest(offset int64) *kmsg.TxnOffsetCommitRequest {
	return &kmsg.TxnOffsetCommitRequest{
		TransactionalID: x.id, ProducerID: x.producer, ProducerEpoch: x.epoch, Group: "g", Generation: -1,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{
			{Topic: "t", Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: offset}}},
		},
	}
}

func (x *transactor) sendOffset(version int16, req *kmsg.TxnOffsetCommitRequest) int16 {
	return request[*kmsg.TxnOffsetCommitResponse](x.o, version, req).Topics[0].Partitions[0].ErrorCode
}

func (x *transactor) end(version int16, commit bool) int16 {
	resp := request[*kmsg.EndTxnResponse](x.o, version, &kmsg.EndTxnRequest{
		TransactionalID: x.id, ProducerID: x.producer, ProducerEpoch: x.epoch, Commit: commit,
	})
	if resp.ErrorCode == 0 && version >= 5 {
		x.become(resp.ProducerID, resp.ProducerEpoch)
	}
	return resp.ErrorCode
}

func (x *transactor) describe() kmsg.DescribeTransactionsResponseTransactionState {
	return request[*kmsg.DescribeTransactionsResponse](x.o, 0,
		&kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{x.id}}).TransactionStates[0]
}

// groupOffset returns the offset of the group "g" in partition 0 of "t".
func (o *operator) groupOffset(stable bool) kmsg.OffsetFetchResponseTopicPartition {
	return request[*kmsg.OffsetFetchResponse](o, 7, &kmsg.OffsetFetchRequest{
		Group: "g", RequireStable: stable, Topics: []kmsg.OffsetFetchRequestTopic{{Topic: "t", Partitions: []int32{0}}},
	}).Topics[0].Partitions[0]
}

// ends returns the last stable offset and the high watermark of partition 0 of "t".
func (o *operator) ends() [2]int64 {
	p := o.fetch(fetchFrom("t", 0))[0]
	return [2]int64{p.LastStableOffset, p.HighWatermark}
}
