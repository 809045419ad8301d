package protocol_test

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"sync"
	"testing"

	"github.com/klauspost/compress/s2"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/protocol"
)

var threeRecords = valued([]byte("a"), []byte("b"), []byte("c"))

func admit(rules protocol.Rules, b []byte) (protocol.Batch, error) {
	return rules.Admit(b, protocol.MaxProduceVersion, now)
}

func TestAdmitKeepsRecordsAndRepairsTheMaxTimestamp(t *testing.T) {
	for seed := range uint64(120) {
		p, records := packings[seed%6], randomRecords(seeded(seed))
		sent := build(p, records)
		got, err := admit(anyTime(), slices.Clone(sent))
		wantCode(t, err, nil)
		wantEqual(t, "stored records", got[protocol.BatchHeaderSize:], sent[protocol.BatchHeaderSize:])
		wantEqual(t, "checksum", got.ChecksumOK(), true)
		wantEqual(t, "max timestamp", got.MaxTimestamp(), latest(records))
	}
}

func latest(records []protocol.Record) int64 {
	return slices.MaxFunc(records, func(a, b protocol.Record) int {
		return cmp.Compare(a.Timestamp, b.Timestamp)
	}).Timestamp
}

func TestAdmitRefusesBadHeaders(t *testing.T) {
	good := build(plain, threeRecords)
	edited := func(edit func(*kmsg.RecordBatch)) []byte { return build(plain, threeRecords, edit) }
	patched := func(at int, with ...byte) []byte { return slices.Concat(good[:at], with, good[at+len(with):]) }
	for name, c := range map[string]struct {
		batch []byte
		want  *kerr.Error
	}{
		"null":              {nil, kerr.InvalidRecord},
		"cut short":         {good[:len(good)-1], kerr.InvalidRecord},
		"two batches":       {slices.Concat(good, good), kerr.InvalidRecord},
		"trailing byte":     {slices.Concat(good, []byte{0}), kerr.InvalidRecord},
		"negative length":   {patched(8, 0xff), kerr.CorruptMessage},
		"half a header":     {finalize(slices.Clone(good[:40])), kerr.CorruptMessage},
		"bad checksum":      {patched(len(good)-2, 'x'), kerr.CorruptMessage},
		"magic 1":           {patched(16, 1), kerr.InvalidRecord},
		"magic 3":           {patched(16, 3), kerr.CorruptMessage},
		"base offset":       {patched(7, 1), kerr.InvalidRecord},
		"no records":        {build(plain, nil), kerr.InvalidRecord},
		"last offset delta": {edited(func(b *kmsg.RecordBatch) { b.LastOffsetDelta++ }), kerr.InvalidRecord},
		"control":           {edited(func(b *kmsg.RecordBatch) { b.Attributes = 0x30 }), kerr.InvalidRecord},
		"unknown codec":     {edited(func(b *kmsg.RecordBatch) { b.Attributes = 5 }), kerr.InvalidRecord},
		"negative sequence": {edited(func(b *kmsg.RecordBatch) { b.ProducerID = 7 }), kerr.InvalidRecord},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := admit(anyTime(), c.batch)
			wantCode(t, err, c.want)
		})
	}
}

func TestAdmitRefusesBadRecordsInEveryCodec(t *testing.T) {
	payload := encodeRecords(threeRecords)
	swapped := []protocol.Record{threeRecords[1], threeRecords[0], threeRecords[2]}
	for _, p := range packings {
		packed := p.pack(payload)
		for name, records := range map[string][]byte{
			"none":                nil,
			"one too few":         p.pack(encodeRecords(threeRecords[:2])),
			"one too many":        p.pack(slices.Concat(payload, encodeRecords(threeRecords[:1]))),
			"offsets swapped":     p.pack(encodeRecords(swapped)),
			"length too long":     p.pack(slices.Concat([]byte{payload[0] + 2}, payload[1:])),
			"length too short":    p.pack(slices.Concat([]byte{payload[0] - 2}, payload[1:])),
			"null header count":   p.pack(slices.Concat(payload[:len(payload)-1], []byte{1})),
			"endless varint":      p.pack(bytes.Repeat([]byte{0xff}, 40)),
			"stream cut short":    packed[:len(packed)-1],
			"stream with garbage": slices.Concat(packed, []byte("garbage after the end")),
		} {
			t.Run(p.name+"/"+name, func(t *testing.T) {
				_, err := admit(anyTime(), build(p, threeRecords, func(b *kmsg.RecordBatch) { b.Records = records }))
				wantCode(t, err, kerr.InvalidRecord)
			})
		}
	}
}

func TestAdmitRefusesWhatOtherConsumersCouldNotRead(t *testing.T) {
	records := valued(bytes.Repeat([]byte("abcdefgh"), 5000))
	s2Extensions := packing{codec: protocol.Snappy, pack: func(b []byte) []byte { return s2.Encode(nil, b) }}
	dependentLZ4 := packing{codec: protocol.LZ4, pack: func(b []byte) []byte {
		const header = "\x04\x22\x4d\x18\x40\x40\xc0"
		return slices.Concat(binary.LittleEndian.AppendUint32([]byte(header), 1<<31|uint32(len(b))), b, make([]byte, 4))
	}}
	wantEqual(t, "the library's reading", decode(build(dependentLZ4, records)), records)
	for _, p := range []packing{s2Extensions, dependentLZ4} {
		_, err := admit(anyTime(), build(p, records))
		wantCode(t, err, kerr.InvalidRecord)
	}
}

func TestZstdNeedsProduceVersion7(t *testing.T) {
	rules := anyTime()
	_, err := rules.Admit(build(zstdFrame, threeRecords), 6, now)
	wantCode(t, err, kerr.UnsupportedCompressionType)
	_, err = rules.Admit(build(zstdFrame, threeRecords), 7, now)
	wantCode(t, err, nil)
}

func TestSizeLimits(t *testing.T) {
	records := valued(make([]byte, 5000))
	batchBytes, recordBytes := len(build(gzipped, records)), int64(len(encodeRecords(records))-2)
	for _, c := range []struct {
		p      packing
		batch  int
		record int64
		want   *kerr.Error
	}{
		{gzipped, batchBytes, recordBytes, nil},
		{gzipped, batchBytes - 1, 0, kerr.MessageTooLarge},
		{gzipped, 0, recordBytes - 1, kerr.InvalidRecord},
		{plain, 0, 1, nil},
	} {
		rules := anyTime()
		rules.MaxBatchBytes, rules.MaxRecordBytes = c.batch, c.record
		_, err := admit(rules, build(c.p, records))
		wantCode(t, err, c.want)
	}
}

func TestTimestampWindow(t *testing.T) {
	rules := protocol.Rules{MaxMillisBefore: 100, MaxMillisAfter: 10}
	for timestamp, want := range map[int64]*kerr.Error{
		now - 100: nil, now + 10: nil, -1: nil,
		now - 101: kerr.InvalidTimestamp, now + 11: kerr.InvalidTimestamp, math.MaxInt64: kerr.InvalidTimestamp,
	} {
		_, err := admit(rules, build(plain, []protocol.Record{{Timestamp: timestamp}}))
		wantCode(t, err, want)
	}
}

func TestLogAppendTime(t *testing.T) {
	rules := protocol.Rules{LogAppendTime: true}
	got := must(admit(rules, build(gzipped, []protocol.Record{{Timestamp: 5}})))
	wantEqual(t, "checksum and flag", got.ChecksumOK() && got.IsLogAppendTime(), true)
	wantEqual(t, "records", must(collect(got.Records)), []protocol.Record{{Timestamp: now}})

	_, err := admit(rules, got)
	wantCode(t, err, kerr.InvalidTimestamp)
	wantEqual(t, "flag on a CreateTime topic", must(admit(anyTime(), got)).IsLogAppendTime(), false)
}

func TestKeylessRecordsAreNamedUpToALimit(t *testing.T) {
	records := valued(make([][]byte, 500)...)
	for i := 1; i < len(records); i += 2 {
		records[i].Key = nil
	}
	records[0].Key = []byte{}
	rules := anyTime()
	rules.RequireKeys = true
	_, err := admit(rules, build(zstdFrame, records))
	wantCode(t, err, kerr.InvalidRecord)
	refusal, _ := errors.AsType[*protocol.Error](err)
	wantEqual(t, "named records", len(refusal.Records), 100)
	wantEqual(t, "first two", [2]int32{refusal.Records[0].Index, refusal.Records[1].Index}, [2]int32{1, 3})
}

func TestHugeRecordIsNeverHeld(t *testing.T) {
	const size = 12 << 20
	for _, p := range []packing{gzipped, javaSnappy, lz4Frame, zstdFrame} {
		batch := build(p, valued(make([]byte, size)))
		spent := allocated(func() {
			must(admit(anyTime(), batch))
			must(collect(batch.Keys))
			// The copying is the same for all. Other compressors take a table from a
			// sync.Pool for each block, and the race detector empties pools on purpose.
			if p.codec == protocol.Gzip {
				must(batch.Filter(nil, keepAll))
			}
		})
		if spent > size/2 {
			t.Errorf("%s: allocated %d bytes for a record of %d", p.name, spent, size)
		}
	}
}

func TestEveryCodecTakesWhatTheTopicAllows(t *testing.T) {
	records := []protocol.Record{{Key: make([]byte, 2<<20), Value: make([]byte, 17<<20)}, {Value: []byte("last")}}
	records[1].Offset = 1
	rules := anyTime()
	rules.MaxBatchBytes, rules.Recompress = 20<<20, true
	want := build(plain, records)
	for _, p := range packings {
		got, err := admit(rules, build(p, records))
		if err != nil || !slices.Equal(got[protocol.BatchHeaderSize:], want[protocol.BatchHeaderSize:]) {
			t.Errorf("%s: got %d bytes and %v", p.name, len(got), err)
		}
	}
}

func TestDecompressionLimits(t *testing.T) {
	claim := func(p packing, payload []byte) protocol.Batch {
		return build(p, threeRecords, func(b *kmsg.RecordBatch) { b.Records = payload })
	}
	oneSegment := binary.LittleEndian.AppendUint32([]byte("\x28\xb5\x2f\xfd\xa0"), 100<<20)
	for name, c := range map[string]struct {
		batch protocol.Batch
		want  *kerr.Error
	}{
		"batch": {
			claim(gzipped, gzipped.pack(append(binary.AppendVarint(nil, 256<<20), 0, 0, 0, 1))), kerr.MessageTooLarge,
		},
		"key": {build(gzipped, []protocol.Record{{Key: make([]byte, 1<<20+1)}}), kerr.MessageTooLarge},
		"snappy window": {
			build(rawSnappy, []protocol.Record{{Value: make([]byte, 17<<20)}, {Offset: 1, Value: []byte("last")}}),
			kerr.MessageTooLarge,
		},
		"false snappy size": {claim(rawSnappy, binary.AppendUvarint(nil, 15<<20)), kerr.InvalidRecord},
		"zstd content size": {claim(zstdFrame, oneSegment), kerr.MessageTooLarge},
		"unused zstd window": {
			build(packing{codec: protocol.Zstd, pack: declareHugeWindow}, valued(make([]byte, 300_000))), nil,
		},
	} {
		t.Run(name, func(t *testing.T) {
			var err error
			if spent := allocated(func() { _, err = admit(anyTime(), c.batch) }); spent > 10<<20 {
				t.Errorf("allocated %d bytes", spent)
			}
			wantCode(t, err, c.want)
		})
	}
}

// declareHugeWindow compresses as Java does at level 22.
func declareHugeWindow(b []byte) []byte {
	frame := zstdFrame.pack(b)
	frame[5] = (27 - 10) << 3
	return frame
}

func TestManyProducersShareFewDecoders(t *testing.T) {
	var producers sync.WaitGroup
	for seed := range uint64(24) {
		producers.Go(func() {
			rules, records := anyTime(), randomRecords(seeded(seed))
			rules.Recompress, rules.Codec = true, protocol.Codec(seed%5)
			got, err := admit(rules, build(packings[seed%6], records))
			if err != nil || len(decode(got)) != len(records) {
				t.Errorf("seed %d: %v", seed, err)
			}
		})
	}
	producers.Wait()
}

func TestAdmittingUncompressedBatchesDoesNotAllocate(t *testing.T) {
	rules, batch := anyTime(), build(plain, randomRecords(seeded(1)))
	wantEqual(t, "allocations", testing.AllocsPerRun(10, func() { must(rules.Admit(batch, 9, now)) }), 0)
}

func BenchmarkAdmit(b *testing.B) {
	records := valued(slices.Repeat([][]byte{bytes.Repeat([]byte("0123456789"), 10)}, 1000)...)
	for _, p := range packings {
		b.Run(p.name, func(b *testing.B) {
			rules, batch := anyTime(), build(p, records)
			b.ReportAllocs()
			for b.Loop() {
				must(rules.Admit(batch, 9, now))
			}
			b.ReportMetric(float64(b.N*len(records))/b.Elapsed().Seconds(), "records/s")
		})
	}
}

// FuzzBatch checks that whatever is admitted can be read and rewritten, and that nothing panics.
func FuzzBatch(f *testing.F) {
	for _, p := range packings {
		f.Add([]byte(build(p, []protocol.Record{
			{Key: []byte("k"), Headers: []protocol.RecordHeader{{Key: []byte("h")}}}, threeRecords[1],
		})))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		batch := protocol.Batch(slices.Clone(data))
		if len(batch) > 21 && len(batch)%8 != 0 { // or hardly any input would pass the checksum
			finalize(batch)
		}
		_, refusal := admit(anyTime(), batch)
		records, readErr := collect(batch.Records)
		filtered, filterErr := batch.Filter(nil, keepAll)
		if refusal != nil {
			wantEqual(t, "refusal has a code", protocol.ErrorCode(refusal) > 0, true)
			return
		}
		wantCode(t, errors.Join(readErr, filterErr), nil)
		wantEqual(t, "count", len(records), int(batch.Count()))
		wantEqual(t, "rewritten records", decode(filtered), records)
	})
}
