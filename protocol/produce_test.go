package protocol_test

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/protocol"
)

// produced is what a Produce request says, as a flat list that is easy to compare.
type produced []any

func parsedByKmsg(version int16, body []byte) (produced, error) {
	request := kmsg.ProduceRequest{Version: version}
	err := request.ReadFrom(body)
	id := ""
	if request.TransactionID != nil {
		id = *request.TransactionID
	}
	all := produced{id, request.Acks, len(request.Topics)}
	for _, topic := range request.Topics {
		all = append(all, topic.Topic, topic.TopicID, len(topic.Partitions))
		for _, partition := range topic.Partitions {
			all = append(all, topic.Topic, partition.Partition, len(partition.Records))
			if partition.Partition%3 != 0 {
				all = append(all, string(partition.Records))
			}
		}
	}
	return all, err
}

// drain reads a started request, and leaves a third of the batches unread.
func drain(p *protocol.ProduceParser) (produced, error) {
	all := produced{string(p.TransactionalID), p.Acks, p.TopicCount}
	for p.NextTopic() {
		all = append(all, string(p.TopicName), p.TopicID, p.PartitionCount)
		for p.NextPartition() {
			all = append(all, string(p.TopicName), p.Partition, p.RecordBytes)
			if p.Partition%3 != 0 {
				records, err := p.Records(make([]byte, 0, p.RecordBytes))
				if err != nil {
					return nil, err
				}
				all = append(all, string(records))
			}
		}
	}
	return all, p.Err()
}

func drainStream(
	p *protocol.ProduceParser, version int16, head []byte, rest io.Reader, restBytes int,
) (produced, error) {
	if err := p.StartStream(version, head, rest, restBytes); err != nil {
		return nil, err
	}
	return drain(p)
}

func answerAll(p *protocol.ProduceParser, version int16) []byte {
	var e protocol.ProduceEncoder
	e.Start(nil, 1, version, p.TopicCount)
	for p.NextTopic() {
		e.Topic(p.TopicName, p.TopicID, p.PartitionCount)
		for p.NextPartition() {
			e.Partition(protocol.ProduceResult{})
		}
	}
	return e.Finish(0)
}

func produceVersion(seed uint64) int16 {
	return protocol.MinProduceVersion + int16(seed%(protocol.MaxProduceVersion-protocol.MinProduceVersion+1))
}

func TestProduceParserMatchesKmsgWholeAndStreamed(t *testing.T) {
	var p protocol.ProduceParser
	for seed := range uint64(500) {
		rng, version := seeded(seed), produceVersion(seed)
		request := randomRequest(rng, kmsg.Produce, version).(*kmsg.ProduceRequest)
		for _, topic := range request.Topics {
			for i := range topic.Partitions {
				topic.Partitions[i].Records = randomBytes(rng)
			}
		}
		body := append(request.AppendTo(nil), make([]byte, rng.IntN(2)*5000)...)
		want := must(parsedByKmsg(version, body))

		check(p.Start(version, body))
		wantEqual(t, "whole", must(drain(&p)), want)
		check(p.Start(version, body))
		wantEqual(t, "the response fits its estimate", len(answerAll(&p, version)) <= p.ResponseBytes, true)

		cut := rng.IntN(len(body) + 1)
		socket := io.MultiReader(bytes.NewReader(body[cut:]), strings.NewReader("next frame"))
		if seed%2 == 0 {
			socket = iotest.OneByteReader(socket)
		}
		wantEqual(t, "streamed", must(drainStream(&p, version, body[:cut], socket, len(body)-cut)), want)
		wantEqual(t, "left in the socket", string(must(io.ReadAll(socket))), "next frame")
	}
}

func TestCutProduceRequestIsRefused(t *testing.T) {
	var p protocol.ProduceParser
	for seed := range uint64(22) {
		version := produceVersion(seed)
		body := randomRequest(seeded(seed), kmsg.Produce, version).AppendTo(nil)
		for size := range body {
			if err := p.Start(version, body[:size]); !errors.Is(err, io.ErrUnexpectedEOF) {
				t.Fatalf("seed %d, body of %d bytes: %v", seed, size, err)
			}
			socket := io.MultiReader(bytes.NewReader(body[:size]), iotest.ErrReader(iotest.ErrTimeout))
			if _, err := drainStream(&p, version, nil, socket, len(body)); !errors.Is(err, iotest.ErrTimeout) {
				t.Fatalf("seed %d, stall after %d bytes: %v", seed, size, err)
			}
		}
	}
}

func TestProduceEntryLimits(t *testing.T) {
	type topics = []kmsg.ProduceRequestTopic
	half := kmsg.ProduceRequestTopic{
		Partitions: make([]kmsg.ProduceRequestTopicPartition, protocol.MaxRequestPartitions/2),
	}
	for name, c := range map[string]struct {
		most     topics
		oneExtra kmsg.ProduceRequestTopic
	}{
		"topics":     {make(topics, protocol.MaxRequestTopics), kmsg.ProduceRequestTopic{}},
		"partitions": {topics{half, half}, kmsg.ProduceRequestTopic{Partitions: half.Partitions[:1]}},
		"names": {
			slices.Repeat(topics{{Topic: strings.Repeat("x", 1024)}}, 2048), kmsg.ProduceRequestTopic{Topic: "x"},
		},
	} {
		var p protocol.ProduceParser
		request := kmsg.ProduceRequest{Version: 9, Topics: c.most}
		check(p.Start(9, request.AppendTo(nil)))
		request.Topics = append(request.Topics, c.oneExtra)
		if p.Start(9, request.AppendTo(nil)) == nil {
			t.Errorf("too many %s were accepted", name)
		}
	}
}

func TestProduceEncoderMatchesKmsg(t *testing.T) {
	refusal := &protocol.Error{Code: 87, Message: "bad", Records: []protocol.RecordError{{Index: 4, Message: "no key"}}}
	var e protocol.ProduceEncoder
	for seed := range uint64(200) {
		rng, version := seeded(seed), produceVersion(seed)
		want := kmsg.ProduceResponse{
			Version: version, ThrottleMillis: rng.Int32(), Topics: make([]kmsg.ProduceResponseTopic, rng.IntN(4)),
		}
		e.Start([]byte("earlier"), 9, version, len(want.Topics))
		for i := range want.Topics {
			topic, count := &want.Topics[i], rng.IntN(4)
			topic.Topic, topic.TopicID = strings.Repeat("t", rng.IntN(200)), [16]byte{byte(i)}
			e.Topic([]byte(topic.Topic), topic.TopicID, count)
			for range count {
				result := protocol.ProduceResult{
					Partition: rng.Int32(), BaseOffset: rng.Int64(), LogAppendTime: rng.Int64(),
					LogStartOffset: rng.Int64(),
				}
				p := kmsg.NewProduceResponseTopicPartition()
				p.Partition, p.BaseOffset, p.LogAppendTime, p.LogStartOffset =
					result.Partition, result.BaseOffset, result.LogAppendTime, result.LogStartOffset
				if rng.IntN(2) == 0 {
					result.Err, p.ErrorCode, p.ErrorMessage = refusal, 87, new("bad")
					p.ErrorRecords = []kmsg.ProduceResponseTopicPartitionErrorRecord{
						{RelativeOffset: 4, ErrorMessage: new("no key")},
					}
				}
				e.Partition(result)
				topic.Partitions = append(topic.Partitions, p)
			}
		}
		wantEqual(t, "frame", e.Finish(want.ThrottleMillis), protocol.AppendResponse([]byte("earlier"), 9, &want))
	}
}

func TestErrorDetailsCannotInflateAProduceResponse(t *testing.T) {
	const partitions = 10_000
	var e protocol.ProduceEncoder
	e.Start(nil, 1, 9, 1)
	e.Topic([]byte("t"), [16]byte{}, partitions)
	for range partitions {
		e.Partition(protocol.ProduceResult{Err: protocol.Errorf(kerr.InvalidRecord, "%1000s", "")})
	}
	frame, got := e.Finish(0), kmsg.ProduceResponse{Version: 9}
	check(got.ReadFrom(frame[9:]))
	wantEqual(t, "last code", got.Topics[0].Partitions[partitions-1].ErrorCode, kerr.InvalidRecord.Code)
	wantEqual(t, "little but codes", len(frame) < 35*partitions, true)
}

func TestProducePathDoesNotAllocate(t *testing.T) {
	partitions := []kmsg.ProduceRequestTopicPartition{{Records: []byte("records")}}
	body := (&kmsg.ProduceRequest{
		Version: 9, Topics: []kmsg.ProduceRequestTopic{{Topic: "t", Partitions: partitions}},
	}).AppendTo(nil)
	var (
		p     protocol.ProduceParser
		e     protocol.ProduceEncoder
		frame []byte
	)
	wantEqual(t, "allocations", testing.AllocsPerRun(10, func() {
		check(p.Start(9, body))
		e.Start(frame[:0], 1, 9, p.TopicCount)
		for p.NextTopic() {
			e.Topic(p.TopicName, p.TopicID, p.PartitionCount)
			for p.NextPartition() {
				must(p.Records(nil))
				e.Partition(protocol.ProduceResult{Partition: p.Partition})
			}
		}
		frame = e.Finish(0)
	}), 0)
}

// FuzzProduceParser checks that both ways of reading agree with each other, and with kmsg on what they accept.
func FuzzProduceParser(f *testing.F) {
	for seed := range uint64(11) {
		f.Add(seed, randomRequest(seeded(seed), kmsg.Produce, produceVersion(seed)).AppendTo(nil))
	}
	f.Fuzz(func(t *testing.T, seed uint64, body []byte) {
		var p protocol.ProduceParser
		version := produceVersion(seed)
		streamed, err := drainStream(&p, version, nil, iotest.HalfReader(bytes.NewReader(body)), len(body))
		wantEqual(t, "accepted whole", p.Start(version, body) == nil, err == nil)
		if err == nil {
			wantEqual(t, "whole", must(drain(&p)), streamed)
			if want, err := parsedByKmsg(version, body); err == nil { // it also decodes some tags, which we skip
				wantEqual(t, "request", streamed, want)
			}
		}
	})
}
