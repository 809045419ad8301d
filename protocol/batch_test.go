package protocol_test

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/protocol"
)

func keepAll(protocol.Record) bool { return true }

func fromProducer(b *kmsg.RecordBatch) {
	b.ProducerID, b.ProducerEpoch, b.FirstSequence = 11, 12, 13
	b.Attributes |= 0x10
}

// identity lists the header fields that compaction must not change.
func identity(b protocol.Batch) []any {
	return []any{
		b.BaseOffset(), b.LastOffset(), b.LeaderEpoch(), b.ProducerID(), b.ProducerEpoch(), b.BaseSequence(),
		b.IsTransactional(), b.IsControl(),
	}
}

func TestHeaderFieldsAndStamp(t *testing.T) {
	b := build(lz4Frame, threeRecords, fromProducer)
	b.Stamp(100, 7)
	header := b[:protocol.BatchHeaderSize]
	wantEqual(t, "fields", identity(header),
		[]any{int64(100), int64(102), int32(7), int64(11), int16(12), int32(13), true, false})
	wantEqual(t, "shape", []any{header.Size(), header.Count(), header.Codec().String()}, []any{len(b), int32(3), "lz4"})
	wantEqual(t, "checksum", b.ChecksumOK(), true)
	for size := range b {
		wantEqual(t, "checksum of a part", b[:size].ChecksumOK(), false)
	}
}

func TestNewBatchMatchesKmsg(t *testing.T) {
	for seed := range uint64(20) {
		records := randomRecords(seeded(seed))
		for i := range records {
			records[i].Timestamp = now
		}
		wantEqual(t, "batch", protocol.NewBatch(now, records...),
			build(plain, records, func(b *kmsg.RecordBatch) { b.MaxTimestamp = now }))
	}
}

func TestRecordsAndKeys(t *testing.T) {
	for seed := range uint64(120) {
		records := randomRecords(seeded(seed))
		b := build(packings[seed%6], records)
		wantEqual(t, "records", must(collect(b.Records)), records)
		for i := range records {
			records[i].Value, records[i].Headers = records[i].Value[:0], nil
		}
		wantEqual(t, "keys", must(collect(b.Keys)), records)

		calls := 0
		check(b.Records(func(protocol.Record) bool { calls++; return false }))
		wantEqual(t, "calls after a stop", calls, 1)
	}
}

func TestFilterKeepsEverythingButTheDroppedRecords(t *testing.T) {
	for seed := range uint64(120) {
		rng := seeded(seed)
		b := must(admit(anyTime(), build(packings[seed%6], randomRecords(rng), fromProducer)))
		b.Stamp(1000, 3)
		mask := rng.Uint64() | 1<<rng.Int32N(b.Count())
		keep := func(r protocol.Record) bool { return mask>>(r.Offset-1000)&1 == 1 }
		want := slices.DeleteFunc(decode(b), func(r protocol.Record) bool { return !keep(r) })

		got := must(b.Filter([]byte("before"), keep))
		_, hasHorizon := got.DeleteHorizon()
		wantEqual(t, "horizon", hasHorizon, false)
		// A horizon moves every timestamp delta, and must outlast a later round.
		marked := must(must(b.FilterWithDeleteHorizon(nil, now+86_400_000, keep)).Filter(nil, keepAll))
		horizon, _ := marked.DeleteHorizon()
		wantEqual(t, "horizon", horizon, now+86_400_000)

		for _, got := range []protocol.Batch{got, marked} {
			wantEqual(t, "records", decode(got), want)
			wantEqual(t, "identity", identity(got), identity(b))
			wantEqual(t, "header", []any{got.ChecksumOK(), got.Codec(), int(got.Count()), got.MaxTimestamp()},
				[]any{true, b.Codec(), len(want), latest(want)})
		}
	}
}

func TestFilterMayLeaveABareHeader(t *testing.T) {
	for _, p := range packings {
		b := must(admit(anyTime(), build(p, threeRecords, fromProducer)))
		got := must(b.Filter(nil, func(protocol.Record) bool { return false }))
		wantEqual(t, "identity", identity(got), identity(b))
		wantEqual(t, "header", []any{len(got), got.ChecksumOK(), got.Codec(), got.Count(), got.MaxTimestamp()},
			[]any{protocol.BatchHeaderSize, true, protocol.Uncompressed, int32(0), b.MaxTimestamp()})
		wantEqual(t, "records", must(collect(got.Records)), nil)
		wantEqual(t, "second round", must(got.Filter(nil, keepAll)), got)
	}
}

func TestRecompressBetweenAllCodecs(t *testing.T) {
	levels := map[protocol.Codec][]int{
		protocol.Uncompressed: {0}, protocol.Gzip: {-1, 1, 9}, protocol.Snappy: {0}, protocol.LZ4: {1, 9, 17},
		protocol.Zstd: {-131072, 3, 22},
	}
	records := randomRecords(seeded(3))
	for codec, levels := range levels {
		for _, level := range levels {
			for _, from := range packings {
				rules := anyTime()
				rules.Recompress, rules.Codec, rules.Level = true, codec, level
				sent := build(from, records, fromProducer)
				got := must(admit(rules, sent))
				wantEqual(t, "codec", got.Codec(), codec)
				wantEqual(t, "identity", identity(got), identity(sent))
				wantEqual(t, "records", decode(must(admit(anyTime(), got))), records)
			}
		}
	}
}

func TestRecompressionHonoursTheLevel(t *testing.T) {
	var text bytes.Buffer
	for rng := seeded(1); text.Len() < 200_000; {
		fmt.Fprintf(&text, "sensor %d reads %d\n", rng.IntN(300), rng.IntN(50))
	}
	for codec, levels := range map[protocol.Codec][2]int{
		protocol.Gzip: {1, 9}, protocol.LZ4: {9, 17}, protocol.Zstd: {1, 19},
	} {
		size := func(level int) int {
			return len(must(admit(protocol.Rules{Recompress: true, Codec: codec, Level: level},
				build(plain, valued(text.Bytes())))))
		}
		if fast, strong := size(levels[0]), size(levels[1]); strong >= fast {
			t.Errorf("%s: %d bytes at the fast level, and %d at the strong one", codec, fast, strong)
		}
	}
}

func TestRecompressedBatchMustStillFit(t *testing.T) {
	for limit, size := range map[int]int{1000: 1000, 0: 9 << 20} {
		_, err := admit(protocol.Rules{Recompress: true, MaxBatchBytes: limit},
			build(zstdFrame, valued(make([]byte, size))))
		wantCode(t, err, kerr.MessageTooLarge)
	}
}

func TestErrorsForClients(t *testing.T) {
	refusal := fmt.Errorf("append: %w", protocol.Errorf(kerr.InvalidRecord, "Record %d is bad.", 3))
	wantEqual(t, "errors.Is", errors.Is(refusal, kerr.InvalidRecord), true)
	for _, c := range []struct {
		err     error
		code    int16
		message *string
	}{
		{nil, 0, nil},
		{refusal, 87, new("Record 3 is bad.")},
		{kerr.OffsetOutOfRange, 1, &kerr.OffsetOutOfRange.Description},
		{errors.New("open /data/secret"), -1, &kerr.UnknownServerError.Description},
	} {
		wantEqual(t, "code", protocol.ErrorCode(c.err), c.code)
		wantEqual(t, "message", protocol.ErrorMessage(c.err), c.message)
	}
	long := *protocol.ErrorMessage(protocol.Errorf(kerr.InvalidRecord, "%s", strings.Repeat("€", 20_000)))
	wantEqual(t, "a long message is cut between characters", len(long) < 1100 && utf8.ValidString(long), true)
}
