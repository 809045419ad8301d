package load

import (
	"encoding/binary"
	"hash/crc32"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sys/unix"

	"skerry/protocol"
)

var (
	testTopic = Topic{Name: "t", ID: [16]byte{7}, Partitions: 6}
	testShape = Shape{
		Connections: 1, InFlight: 5, Partitions: 6, BatchesPerRequest: 2, RecordsPerBatch: 3, ValueBytes: 200,
	}
)

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if text == "" && err != nil || text != "" && (err == nil || !strings.Contains(err.Error(), text)) {
		t.Errorf("got error %v, want %q", err, text)
	}
}

func TestScriptIsValidRequestsThatCoverPartitionsEvenly(t *testing.T) {
	const headerBytes = 4 + 8 + 2 + len("bench") + 1
	s := newScript(testTopic, testShape)
	batches := make([]int, testShape.Partitions)
	values := map[string]bool{}
	for i, frame := range slices.Collect(slices.Chunk(s.wire, s.frameBytes)) {
		size, id := binary.BigEndian.Uint32(frame), binary.BigEndian.Uint32(frame[8:])
		if int(size) != len(frame)-4 || int(id) != i%s.frames {
			t.Fatalf("frame %d has size %d of %d, and id %d", i, size, len(frame), id)
		}
		req := kmsg.ProduceRequest{Version: produceVersion}
		if err := req.ReadFrom(frame[headerBytes:]); err != nil || req.Acks != -1 ||
			req.Topics[0].TopicID != testTopic.ID {
			t.Fatalf("frame %d: %v, %+v", i, err, req)
		}
		if i >= s.frames {
			continue // the repeated window
		}
		for _, p := range req.Topics[0].Partitions {
			batches[p.Partition]++
			batch := protocol.Batch(p.Records)
			err := batch.Records(func(r protocol.Record) bool {
				values[string(r.Value)] = true
				return len(r.Value) == testShape.ValueBytes
			})
			if err != nil || !batch.ChecksumOK() || batch.Size() != s.batchBytes {
				t.Fatalf("frame %d holds a bad batch: %v", i, err)
			}
		}
	}
	if want := slices.Repeat([]int{6}, 6); !slices.Equal(batches, want) || len(values) != 6*6*3 {
		t.Errorf("batches by partition %v, want %v; %d distinct values", batches, want, len(values))
	}
}

// pairedSender returns a sender with a full window, and the broker's end of its socket.
func pairedSender(t *testing.T) (*sender, *run, int) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = unix.Close(pair[0]), unix.Close(pair[1]) })
	s := &sender{
		script: newScript(testTopic, testShape), socket: pair[0], inbox: make([]byte, 0, 4096),
		floors: make([]int64, 6),
	}
	r := &run{receipt: &Receipt{spans: make([]span, 6)}, allowed: 1000}
	wantError(t, s.send(r), "")
	return s, r, pair[1]
}

func reply(frame uint32, partitions ...kmsg.ProduceResponseTopicPartition) []byte {
	return appendReply(nil, frame, &kmsg.ProduceResponse{
		Version: produceVersion, Topics: []kmsg.ProduceResponseTopic{{TopicID: testTopic.ID, Partitions: partitions}},
	})
}

func at(partition int32, offset int64) kmsg.ProduceResponseTopicPartition {
	p := kmsg.NewProduceResponseTopicPartition()
	p.Partition, p.BaseOffset = partition, offset
	return p
}

func TestSenderChecksReplies(t *testing.T) {
	refused := at(1, -1)
	refused.ErrorCode = kerr.KafkaStorageError.Code
	sweep := slices.Concat(reply(0, at(0, 9), at(1, 0)), reply(1, at(2, 0), at(3, 0)), reply(2, at(4, 0), at(5, 0)))
	for name, c := range map[string]struct {
		replies []byte
		want    string
	}{
		"partitions in any order": {reply(0, at(1, 0), at(0, 0)), ""},
		"rising offsets":          {slices.Concat(sweep, reply(3, at(0, 12), at(1, 3))), ""},
		"overlapping offsets": {
			slices.Concat(sweep, reply(3, at(0, 11), at(1, 3))), "offset 11 was given after 11",
		},
		"an error code":           {reply(0, at(0, 0), refused), "KAFKA_STORAGE_ERROR"},
		"another request's reply": {reply(1, at(2, 0), at(3, 0)), "out of order"},
		"a missing partition":     {reply(0, at(0, 0)), "does not match"},
		"another partition":       {reply(0, at(0, 0), at(2, 0)), "names partition 2"},
		"a huge size":             {[]byte{1, 0, 0, 0}, "too long"},
	} {
		t.Run(name, func(t *testing.T) {
			s, r, broker := pairedSender(t)
			_, err := unix.Write(broker, c.replies)
			wantError(t, err, "")
			wantError(t, s.receive(r.receipt), c.want)
		})
	}
}

func TestSenderRefillsWithOneWriteAndKeepsAPartialReply(t *testing.T) {
	s, r, broker := pairedSender(t)
	third := reply(2, at(4, 0), at(5, 0))
	packet := make([]byte, 1<<16)
	for _, step := range []struct {
		replies  []byte
		from, to int // the frames in the next write
	}{
		{nil, 0, 5},
		{slices.Concat(reply(0, at(0, 0), at(1, 0)), reply(1, at(2, 0), at(3, 0)), third[:9]), 5, 7},
		{third[9:], 7, 8},
	} {
		if step.replies != nil {
			_, err := unix.Write(broker, step.replies)
			wantError(t, err, "")
			wantError(t, s.serve(r, unix.EPOLLIN), "")
		}
		n, err := unix.Read(broker, packet)
		want := s.script.wire[step.from*s.script.frameBytes : step.to*s.script.frameBytes]
		if err != nil || !slices.Equal(packet[:n], want) {
			t.Fatalf("got a write of %d bytes (%v), want frames %d to %d", n, err, step.from, step.to)
		}
	}
}

func TestAcknowledgingAllocatesNothing(t *testing.T) {
	s, r, _ := pairedSender(t)
	body := reply(0, at(0, 0), at(1, 0))[4:]
	allocations := testing.AllocsPerRun(100, func() {
		s.oldest, s.inFlight = 0, 1
		clear(s.floors)
		if err := s.acknowledge(body, r.receipt); err != nil {
			t.Fatal(err)
		}
	})
	if allocations != 0 {
		t.Errorf("%v allocations for a reply", allocations)
	}
}

func TestGeneratorSendsTheAmountAskedThroughFullSockets(t *testing.T) {
	shape := Shape{
		Connections: 3, InFlight: 5, Partitions: 4, BatchesPerRequest: 2, RecordsPerBatch: 1, ValueBytes: 1 << 20,
	}
	receipt, err := Loopback(t.Context(), shape, Limit{Bytes: 100 << 20})
	if err != nil {
		t.Fatal(err)
	}
	if receipt.Requests != 50 || receipt.Records != 100 || receipt.Bytes != 100*int64(len(newBatch(1, 1<<20))) {
		t.Errorf("got %d requests, %d records and %d bytes", receipt.Requests, receipt.Records, receipt.Bytes)
	}
}

func TestReadBackNoticesWhatWasNotAcknowledged(t *testing.T) {
	a, b, other := newBatch(2, 50), newBatch(2, 50), newBatch(2, 50)
	stored := func(batch []byte, offset uint64) []byte {
		return append(binary.BigEndian.AppendUint64(nil, offset), batch[8:]...)
	}
	damaged := stored(b, 12)
	damaged[len(damaged)-9] ^= 1
	var want span
	want.add(12, 2, crc32.Checksum(b[batchCheckedAt:], castagnoli))
	want.add(10, 2, crc32.Checksum(a[batchCheckedAt:], castagnoli))

	for name, c := range map[string]struct {
		batches [][]byte
		end     int64
		done    bool
		want    string
	}{
		"all there":      {[][]byte{stored(a, 10), stored(b, 12)}, 14, true, ""},
		"later batches":  {[][]byte{stored(a, 10), stored(b, 12), stored(other, 14)}, 16, true, ""},
		"cut short":      {[][]byte{stored(a, 10), stored(b, 12)[:80]}, 14, false, ""},
		"lost":           {[][]byte{stored(a, 10)}, 12, false, "13 was acknowledged"},
		"a gap":          {[][]byte{stored(a, 10), stored(b, 13)}, 15, false, "13 came where 12 was due"},
		"a flipped bit":  {[][]byte{stored(a, 10), damaged}, 14, false, "damaged"},
		"swapped":        {[][]byte{stored(b, 10), stored(a, 12)}, 14, true, "other batches"},
		"a foreign one":  {[][]byte{stored(a, 10), stored(other, 12)}, 14, true, "other batches"},
		"one held twice": {[][]byte{stored(a, 10), stored(a, 12)}, 14, true, "other batches"},
	} {
		t.Run(name, func(t *testing.T) {
			cur := cursor{want: want, got: span{first: want.first}}
			wantError(t, cur.take(&kmsg.FetchResponseTopicPartition{
				HighWatermark: c.end, RecordBatches: slices.Concat(c.batches...),
			}), c.want)
			if cur.done() != c.done {
				t.Errorf("done is %v", cur.done())
			}
		})
	}
}

func TestOffsetsMustBeThoseAcknowledged(t *testing.T) {
	m := member{committed: 7}
	for want, offsets := range map[string][]int64{"": {7, 8}, "8 was acknowledged": {7, 7}, "lacks some": {7}} {
		resp := kmsg.OffsetFetchResponse{Topics: make([]kmsg.OffsetFetchResponseTopic, 1)}
		for i, offset := range offsets {
			resp.Topics[0].Partitions = append(resp.Topics[0].Partitions,
				kmsg.OffsetFetchResponseTopicPartition{Partition: int32(i), Offset: offset})
		}
		wantError(t, m.checkOffsets(&resp, Topic{Partitions: 2}), want)
	}
}
