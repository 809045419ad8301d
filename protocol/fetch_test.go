package protocol_test

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/protocol"
)

func fetchVersion(seed uint64) int16 {
	return protocol.MinFetchVersion + int16(seed%(protocol.MaxFetchVersion-protocol.MinFetchVersion+1))
}

func wantSameFetch(t *testing.T, got *protocol.FetchRequest, want *kmsg.FetchRequest) {
	t.Helper()
	wantEqual(t, "fields",
		[]any{
			got.MaxWaitMillis, got.MinBytes, got.MaxBytes, got.IsolationLevel, got.SessionID, got.SessionEpoch,
			len(got.Topics), len(got.Forgotten),
		},
		[]any{
			want.MaxWaitMillis, want.MinBytes, want.MaxBytes, want.IsolationLevel, want.SessionID, want.SessionEpoch,
			len(want.Topics), len(want.ForgottenTopics),
		})
	wantTopic := func(got protocol.FetchTopic, name string, id [16]byte, partitions []protocol.FetchPartition) {
		if string(got.Name) != name || got.ID != id || !slices.Equal(got.Partitions, partitions) {
			t.Fatalf("got topic %v, want %q %v %v", got, name, id, partitions)
		}
	}
	for i, topic := range want.Topics {
		var partitions []protocol.FetchPartition
		for _, p := range topic.Partitions {
			partitions = append(partitions, protocol.FetchPartition{
				Partition: p.Partition, MaxBytes: p.PartitionMaxBytes, Offset: p.FetchOffset,
				CurrentLeaderEpoch: p.CurrentLeaderEpoch, LastFetchedEpoch: p.LastFetchedEpoch,
			})
		}
		wantTopic(got.Topics[i], topic.Topic, topic.TopicID, partitions)
	}
	for i, topic := range want.ForgottenTopics {
		var partitions []protocol.FetchPartition
		for _, p := range topic.Partitions {
			partitions = append(partitions,
				protocol.FetchPartition{Partition: p, CurrentLeaderEpoch: -1, LastFetchedEpoch: -1})
		}
		wantTopic(got.Forgotten[i], topic.Topic, topic.TopicID, partitions)
	}
}

func TestFetchRequestMatchesKmsg(t *testing.T) {
	var got protocol.FetchRequest
	for seed := range uint64(600) {
		want := kmsg.FetchRequest{Version: fetchVersion(seed)}
		body := randomRequest(seeded(seed), kmsg.Fetch, want.Version).AppendTo(nil)
		check(want.ReadFrom(body))
		check(got.Parse(want.Version, body))
		wantSameFetch(t, &got, &want)
		wantEqual(t, "allocations", testing.AllocsPerRun(3, func() { check(got.Parse(want.Version, body)) }), 0)
		if got.Parse(want.Version, body[:seeded(seed).IntN(len(body))]) == nil {
			t.Fatalf("seed %d: a part of the body was accepted", seed)
		}
	}
}

func TestFetchRefusesOtherVersionsAndTooManyPartitions(t *testing.T) {
	forgotten := []kmsg.FetchRequestForgottenTopic{{Partitions: make([]int32, protocol.MaxRequestPartitions+1)}}
	for _, request := range []kmsg.FetchRequest{
		{Version: 3}, {Version: 19}, {Version: 12, ForgottenTopics: forgotten},
	} {
		if new(protocol.FetchRequest).Parse(request.Version, request.AppendTo(nil)) == nil {
			t.Errorf("the request of version %d was accepted", request.Version)
		}
	}
}

// randomFetched returns one partition for our encoder and for kmsg's.
func randomFetched(seed uint64) (protocol.FetchedPartition, kmsg.FetchResponseTopicPartition) {
	rng := seeded(seed)
	p := kmsg.NewFetchResponseTopicPartition()
	p.Partition, p.ErrorCode, p.RecordBatches = rng.Int32(), int16(rng.IntN(3)), append([]byte{}, randomBytes(rng)...)
	p.HighWatermark, p.LastStableOffset, p.LogStartOffset = rng.Int64(), rng.Int64(), rng.Int64()
	ours := protocol.FetchedPartition{
		Partition: p.Partition, ErrorCode: p.ErrorCode, RecordBytes: len(p.RecordBatches),
		HighWatermark: p.HighWatermark, LastStableOffset: p.LastStableOffset, LogStartOffset: p.LogStartOffset,
	}
	if count := rng.IntN(4) - 1; count >= 0 {
		ours.Aborted, p.AbortedTransactions = make([]protocol.AbortedTransaction, count),
			make([]kmsg.FetchResponseTopicPartitionAbortedTransaction, count)
	}
	for i := range ours.Aborted {
		ours.Aborted[i] = protocol.AbortedTransaction{ProducerID: rng.Int64(), FirstOffset: rng.Int64()}
		p.AbortedTransactions[i].ProducerID, p.AbortedTransactions[i].FirstOffset =
			ours.Aborted[i].ProducerID, ours.Aborted[i].FirstOffset
	}
	if ours.Diverged = rng.IntN(3) == 0; ours.Diverged {
		ours.DivergingEpoch = protocol.EpochEnd{Epoch: rng.Int32N(2), EndOffset: rng.Int64N(2)}
		p.DivergingEpoch.Epoch, p.DivergingEpoch.EndOffset = ours.DivergingEpoch.Epoch, ours.DivergingEpoch.EndOffset
	}
	return ours, p
}

func TestSplicedFetchResponseMatchesKmsg(t *testing.T) {
	for seed := range uint64(600) {
		rng, version := seeded(seed), fetchVersion(seed)
		ours := protocol.FetchResponse{
			ThrottleMillis: rng.Int32(), ErrorCode: int16(rng.IntN(3)), SessionID: rng.Int32(),
		}
		want := kmsg.FetchResponse{
			Version: version, ThrottleMillis: ours.ThrottleMillis, ErrorCode: ours.ErrorCode, SessionID: ours.SessionID,
		}
		var records [][]byte
		for i := range rng.IntN(4) {
			topic := kmsg.FetchResponseTopic{Topic: []string{"even", "odd"}[i%2], TopicID: [16]byte{byte(i % 2)}}
			for range 1 + rng.IntN(3) {
				partition, theirs := randomFetched(rng.Uint64())
				partition.Topic, partition.TopicID = topic.Topic, topic.TopicID
				ours.Partitions, topic.Partitions = append(ours.Partitions, partition), append(topic.Partitions, theirs)
				records = append(records, theirs.RecordBatches)
			}
			want.Topics = append(want.Topics, topic)
		}

		frame := ours.AppendTo([]byte("earlier"), 5, version)
		for i, partition := range slices.Backward(ours.Partitions) {
			frame = slices.Insert(frame, partition.RecordsAt, records[i]...)
		}
		wantEqual(t, "frame", frame, protocol.AppendResponse([]byte("earlier"), 5, &want))
		wantEqual(t, "allocations", testing.AllocsPerRun(3, func() { ours.AppendTo(frame[:0], 5, version) }), 0)
	}
}

// FuzzFetchRequest checks that what both we and kmsg accept is read alike.
func FuzzFetchRequest(f *testing.F) {
	for seed := range uint64(15) {
		f.Add(seed, randomRequest(seeded(seed), kmsg.Fetch, fetchVersion(seed)).AppendTo(nil))
	}
	f.Fuzz(func(t *testing.T, seed uint64, body []byte) {
		var got protocol.FetchRequest
		want := kmsg.FetchRequest{Version: fetchVersion(seed)}
		if got.Parse(want.Version, body) == nil && want.ReadFrom(body) == nil {
			wantSameFetch(t, &got, &want)
		}
	})
}
