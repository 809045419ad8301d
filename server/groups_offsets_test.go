package server_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// commitRequest commits offset 42, from outside the group.
func commitRequest(version int16, group, topic string, partitions ...int32) *kmsg.OffsetCommitRequest {
	req := &kmsg.OffsetCommitRequest{
		Version: version, Group: group, Generation: -1, RetentionTimeMillis: -1,
		Topics: []kmsg.OffsetCommitRequestTopic{{Topic: topic}},
	}
	for _, partition := range partitions {
		req.Topics[0].Partitions = append(req.Topics[0].Partitions, kmsg.OffsetCommitRequestTopicPartition{
			Partition: partition, Offset: 42, LeaderEpoch: 3, Metadata: new("note"),
		})
	}
	return req
}

// commitOffsets returns the error code of each partition.
func commitOffsets(o *operator, req *kmsg.OffsetCommitRequest) (codes []int16) {
	partitions := requestAsIs[*kmsg.OffsetCommitResponse](o, req).Topics[0].Partitions
	for _, p := range partitions {
		codes = append(codes, p.ErrorCode)
	}
	return codes
}

// fetchOffsets returns "partition offset epoch metadata code" for each
// partition, after the group's error code if it has one.
func fetchOffsets(
	o *operator, version int16, group string, topics []kmsg.OffsetFetchRequestGroupTopic,
) (rows []string) {
	req := &kmsg.OffsetFetchRequest{
		Version: version, Group: group,
		Groups: []kmsg.OffsetFetchRequestGroup{{Group: group, MemberEpoch: -1, Topics: topics}},
	}
	if topics != nil {
		req.Topics = []kmsg.OffsetFetchRequestTopic{}
	}
	for _, t := range topics {
		req.Topics = append(req.Topics, kmsg.OffsetFetchRequestTopic{Topic: t.Topic, Partitions: t.Partitions})
	}
	resp := requestAsIs[*kmsg.OffsetFetchResponse](o, req)
	var partitions []kmsg.OffsetFetchResponseTopicPartition
	for _, t := range resp.Topics {
		partitions = append(partitions, t.Partitions...)
	}
	for _, g := range resp.Groups {
		resp.ErrorCode = g.ErrorCode
		for _, t := range g.Topics {
			for _, p := range t.Partitions {
				partitions = append(partitions, kmsg.OffsetFetchResponseTopicPartition(p))
			}
		}
	}
	if resp.ErrorCode != 0 {
		rows = append(rows, fmt.Sprint(resp.ErrorCode))
	}
	for _, p := range partitions {
		rows = append(rows,
			fmt.Sprintf("%d %d %d %q %d", p.Partition, p.Offset, p.LeaderEpoch, *p.Metadata, p.ErrorCode))
	}
	return rows
}

func TestOffsetsInEveryVersion(t *testing.T) {
	o := newOperator(t, noJoinDelay)
	id := o.create(topicSpec("t", 2))[0].TopicID
	for version := range int16(11) {
		group := fmt.Sprint("offsets-", version)
		req := commitRequest(version, group, "t", 0, 2)
		req.Topics[0].TopicID = id
		wantGroupAnswer(t, commitOffsets(o, req), []int16{0, kerr.UnknownTopicOrPartition.Code})

		committed := `0 42 -1 "note" 0`
		if version >= 6 {
			committed = `0 42 3 "note" 0`
		}
		asked := []kmsg.OffsetFetchRequestGroupTopic{{Topic: "t", TopicID: id, Partitions: []int32{0, 1, 2}}}
		wantGroupAnswer(t, fetchOffsets(o, version, group, asked), []string{committed, `1 -1 -1 "" 0`, `2 -1 -1 "" 0`})
		wantGroupAnswer(t, fetchOffsets(o, version, group, asked[:0]), nil)
		if version >= 2 {
			wantGroupAnswer(t, fetchOffsets(o, version, group, nil), []string{committed})
		}
	}
}

func TestOffsetsOfUnknownTopicsAndGroups(t *testing.T) {
	o := newOperator(t, noJoinDelay)
	o.create(topicSpec("t", 2))
	byID := commitRequest(10, "unknown", "", 0)
	byID.Topics[0].TopicID = [16]byte{1}
	wantGroupAnswer(t, commitOffsets(o, byID), []int16{kerr.UnknownTopicID.Code})
	wantGroupAnswer(t, commitOffsets(o, commitRequest(9, "unknown", "missing", 0)),
		[]int16{kerr.UnknownTopicOrPartition.Code})

	asked := []kmsg.OffsetFetchRequestGroupTopic{{Topic: "missing", TopicID: [16]byte{1}, Partitions: []int32{0}}}
	wantGroupAnswer(t, fetchOffsets(o, 9, "unknown", asked), []string{`0 -1 -1 "" 0`})
	wantGroupAnswer(t, fetchOffsets(o, 10, "unknown", asked), []string{`0 -1 -1 "" 100`})

	for version, want := range map[int16]*kerr.Error{8: kerr.IllegalGeneration, 9: kerr.GroupIDNotFound} {
		req := commitRequest(version, "unknown", "t", 0, 2)
		req.Generation = 1
		wantGroupAnswer(t, commitOffsets(o, req), []int16{want.Code, kerr.UnknownTopicOrPartition.Code})
	}

	// Only membership needs a group id.
	wantGroupAnswer(t, commitOffsets(o, commitRequest(9, "", "t", 0)), []int16{0})
	wantGroupAnswer(t, fetchOffsets(o, 9, "", nil), []string{`0 42 3 "note" 0`})
}

func TestOffsetMetadataLimit(t *testing.T) {
	o := newOperator(t, noJoinDelay)
	o.create(topicSpec("t", 2))
	req := commitRequest(9, "metadata", "t", 0, 1)
	req.Topics[0].Partitions[0].Metadata = new(strings.Repeat("é", 4096))
	req.Topics[0].Partitions[1].Metadata = new(strings.Repeat("e", 4097))
	wantGroupAnswer(t, commitOffsets(o, req), []int16{0, kerr.OffsetMetadataTooLarge.Code})

	// A request may not have the broker repeat that metadata without end.
	repeated := []kmsg.OffsetFetchRequestGroupTopic{{Topic: "t", Partitions: make([]int32, 3000)}}
	wantGroupAnswer(t, fetchOffsets(o, 9, "metadata", repeated), []string{"42"})
	wantGroupAnswer(t, fetchOffsets(o, 1, "metadata", repeated), slices.Repeat([]string{`0 -1 -1 "" 42`}, 3000))

	req.Topics[0].Partitions[0].Metadata = nil
	commitOffsets(o, req)
	wantGroupAnswer(t, fetchOffsets(o, 9, "metadata", nil), []string{`0 42 3 "" 0`})
}

func TestOffsetDelete(t *testing.T) {
	o := newOperator(t, noJoinDelay)
	o.create(topicSpec("t", 2))
	o.create(topicSpec("dropped", 2))
	deleteOffsets := func(group, topic string, partition int32) int16 {
		resp := requestAsIs[*kmsg.OffsetDeleteResponse](o, &kmsg.OffsetDeleteRequest{Group: group,
			Topics: []kmsg.OffsetDeleteRequestTopic{
				{Topic: topic, Partitions: []kmsg.OffsetDeleteRequestTopicPartition{{Partition: partition}}},
			}})
		if resp.ErrorCode != 0 {
			return resp.ErrorCode
		}
		return resp.Topics[0].Partitions[0].ErrorCode
	}
	wantGroupAnswer(t, deleteOffsets("pruned", "t", 0), kerr.GroupIDNotFound.Code)
	wantGroupAnswer(t, deleteOffsets("", "t", 0), kerr.InvalidGroupID.Code)

	commitOffsets(o, commitRequest(9, "pruned", "t", 0))
	commitOffsets(o, commitRequest(9, "pruned", "dropped", 1))
	settleGroup(o, "pruned", "t")
	wantGroupAnswer(t, commitOffsets(o, commitRequest(9, "pruned", "t", 1)), []int16{kerr.UnknownMemberID.Code})

	wantGroupAnswer(t, deleteOffsets("pruned", "t", 0), kerr.GroupSubscribedToTopic.Code)
	wantGroupAnswer(t, deleteOffsets("pruned", "t", 2), kerr.UnknownTopicOrPartition.Code)
	wantGroupAnswer(t, deleteOffsets("pruned", "missing", 0), kerr.UnknownTopicOrPartition.Code)
	wantGroupAnswer(t, deleteOffsets("pruned", "dropped", 0), 0)
	wantGroupAnswer(t, deleteOffsets("pruned", "dropped", 1), 0)
	wantGroupAnswer(t, fetchOffsets(o, 9, "pruned", nil), []string{`0 42 3 "note" 0`})
}

func TestCommitOfTooManyPartitionsStoresNothing(t *testing.T) {
	o := newOperator(t, "")
	o.create(topicSpec("t", 1))
	codes := commitOffsets(o, commitRequest(9, "g", "t", make([]int32, 50_001)...))
	wantGroupAnswer(t, slices.Compact(codes), []int16{kerr.InvalidCommitOffsetSize.Code})
	wantGroupAnswer(t, fetchOffsets(o, 9, "g", nil), nil)
}

// Lag monitors read commits from the topic itself.
func TestOffsetsTopicHoldsKafkasRecords(t *testing.T) {
	o := newOperator(t, "")
	id := o.create(topicSpec("t", 2))[0].TopicID
	commitOffsets(o, commitRequest(9, "g", "t", 1))
	request[*kmsg.DeleteTopicsResponse](o, 5, &kmsg.DeleteTopicsRequest{TopicNames: []string{"t"}})

	var got []string
	for offset := range int64(2) {
		fetched := request[*kmsg.FetchResponse](o, 4, &kmsg.FetchRequest{MaxBytes: 1, Topics: []kmsg.FetchRequestTopic{
			{
				Topic:      "__consumer_offsets",
				Partitions: []kmsg.FetchRequestTopicPartition{{FetchOffset: offset, PartitionMaxBytes: 1}},
			},
		}})
		var (
			batch  kmsg.RecordBatch
			record kmsg.Record
			key    kmsg.OffsetCommitKey
			value  kmsg.OffsetCommitValue
		)
		o.must(batch.ReadFrom(fetched.Topics[0].Partitions[0].RecordBatches))
		o.must(record.ReadFrom(batch.Records))
		o.must(key.ReadFrom(record.Key))
		row := fmt.Sprintf("%s %s-%d", key.Group, key.Topic, key.Partition)
		if record.Value != nil {
			o.must(value.ReadFrom(record.Value))
			row += fmt.Sprintf(" %d %s %x", value.Offset, value.Metadata, value.TopicID)
		}
		got = append(got, row)
	}
	wantGroupAnswer(t, got, []string{fmt.Sprintf("g t-1 42 note %x", id), "g t-1"})
}
