package protocol_test

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"io"
	"math"
	"math/rand/v2"
	"reflect"
	"runtime"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/snappy/xerial"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/protocol"
)

const now = 1_700_000_000_000

func anyTime() protocol.Rules {
	return protocol.Rules{MaxMillisBefore: math.MaxInt64, MaxMillisAfter: math.MaxInt64}
}

// packing is one way in which clients compress a batch.
type packing struct {
	name  string
	codec protocol.Codec
	pack  func([]byte) []byte
}

var (
	plain      = packing{"plain", protocol.Uncompressed, func(b []byte) []byte { return b }}
	gzipped    = packing{"gzip", protocol.Gzip, streamed(func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) })}
	rawSnappy  = packing{"raw snappy", protocol.Snappy, func(b []byte) []byte { return snappy.Encode(nil, b) }}
	javaSnappy = packing{"xerial snappy", protocol.Snappy, func(b []byte) []byte { return xerial.Encode(nil, b) }}
	lz4Frame   = packing{"lz4", protocol.LZ4, streamed(func(w io.Writer) io.WriteCloser {
		writer := lz4.NewWriter(w)
		check(writer.Apply(lz4.BlockSizeOption(lz4.Block64Kb)))
		return writer
	})}
	zstdFrame = zstdWithWindow(64 << 10)
	packings  = []packing{plain, gzipped, rawSnappy, javaSnappy, lz4Frame, zstdFrame}
)

func zstdWithWindow(window int) packing {
	return packing{"zstd", protocol.Zstd, streamed(func(w io.Writer) io.WriteCloser {
		return must(zstd.NewWriter(w, zstd.WithWindowSize(window), zstd.WithEncoderConcurrency(1)))
	})}
}

func streamed(open func(io.Writer) io.WriteCloser) func([]byte) []byte {
	return func(b []byte) []byte {
		var out bytes.Buffer
		w := open(&out)
		must(w.Write(b))
		check(w.Close())
		return out.Bytes()
	}
}

// unpack decompresses with the libraries alone.
func unpack(codec protocol.Codec, b []byte) []byte {
	switch codec {
	case protocol.Gzip:
		return must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(b)))))
	case protocol.Snappy:
		return must(xerial.Decode(b))
	case protocol.LZ4:
		return must(io.ReadAll(lz4.NewReader(bytes.NewReader(b))))
	case protocol.Zstd:
		return must(must(zstd.NewReader(nil)).DecodeAll(b, nil))
	default:
		return b
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// encodeRecords encodes with kmsg, with timestamps counted from now.
func encodeRecords(records []protocol.Record) (payload []byte) {
	for _, r := range records {
		record := kmsg.Record{
			TimestampDelta64: r.Timestamp - now, OffsetDelta: int32(r.Offset), Key: r.Key, Value: r.Value,
		}
		for _, h := range r.Headers {
			record.Headers = append(record.Headers, kmsg.Header{Key: string(h.Key), Value: h.Value})
		}
		record.Length = int32(len(record.AppendTo(nil)) - 1)
		payload = record.AppendTo(payload)
	}
	return payload
}

// build encodes a batch with kmsg. The edits come before the length and the checksum are set.
func build(p packing, records []protocol.Record, edits ...func(*kmsg.RecordBatch)) protocol.Batch {
	batch := kmsg.RecordBatch{
		Magic: 2, Attributes: int16(p.codec), FirstTimestamp: now, MaxTimestamp: -1,
		ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
		LastOffsetDelta: int32(len(records) - 1), NumRecords: int32(len(records)),
		Records: p.pack(encodeRecords(records)),
	}
	for _, edit := range edits {
		edit(&batch)
	}
	return finalize(batch.AppendTo(nil))
}

func finalize(b []byte) protocol.Batch {
	binary.BigEndian.PutUint32(b[8:], uint32(len(b)-12))
	binary.BigEndian.PutUint32(b[17:], crc32.Checksum(b[21:], crc32.MakeTable(crc32.Castagnoli)))
	return b
}

// decode reads a batch with kmsg.
func decode(b protocol.Batch) (records []protocol.Record) {
	var batch kmsg.RecordBatch
	check(batch.ReadFrom(b))
	for payload := unpack(b.Codec(), batch.Records); len(payload) > 0; {
		length, n := binary.Varint(payload)
		var r kmsg.Record
		check(r.ReadFrom(payload[:n+int(length)]))
		payload = payload[n+int(length):]
		record := protocol.Record{
			Offset: batch.FirstOffset + int64(r.OffsetDelta), Timestamp: batch.FirstTimestamp + r.TimestampDelta64,
			Key: r.Key, Value: r.Value,
		}
		for _, h := range r.Headers {
			record.Headers = append(record.Headers, protocol.RecordHeader{Key: []byte(h.Key), Value: h.Value})
		}
		records = append(records, record)
	}
	return records
}

// collect copies what Batch.Records or Batch.Keys yields.
func collect(each func(func(protocol.Record) bool) error) (records []protocol.Record, err error) {
	err = each(func(r protocol.Record) bool {
		kept := protocol.Record{
			Offset: r.Offset, Timestamp: r.Timestamp, Key: slices.Clone(r.Key), Value: slices.Clone(r.Value),
		}
		for _, h := range r.Headers {
			kept.Headers = append(kept.Headers,
				protocol.RecordHeader{Key: slices.Clone(h.Key), Value: slices.Clone(h.Value)})
		}
		records = append(records, kept)
		return true
	})
	return records, err
}

// valued returns keyed records with these values.
func valued(values ...[]byte) (records []protocol.Record) {
	for i, value := range values {
		records = append(records, protocol.Record{Offset: int64(i), Timestamp: now, Key: []byte("key"), Value: value})
	}
	return records
}

func seeded(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 0)) }

// randomBytes is sometimes null, sometimes empty, and sometimes larger than a decoder's buffer.
func randomBytes(rng *rand.Rand) []byte {
	size := []int{-1, 0, 1, 5, 63, 64, 200, 9000}[rng.IntN(8)]
	if size < 0 {
		return nil
	}
	if rng.IntN(50) == 0 {
		size = 70_000
	}
	return bytes.Repeat([]byte{byte('a' + rng.IntN(26))}, size)
}

func randomRecords(rng *rand.Rand) []protocol.Record {
	records := make([]protocol.Record, 1+rng.IntN(20))
	for i := range records {
		r := &records[i]
		*r = protocol.Record{
			Offset: int64(i), Timestamp: now + rng.Int64N(1<<rng.IntN(36)) - 500, Key: randomBytes(rng),
			Value: randomBytes(rng),
		}
		for range rng.IntN(3) {
			r.Headers = append(r.Headers,
				protocol.RecordHeader{Key: append([]byte{}, randomBytes(rng)...), Value: randomBytes(rng)})
		}
	}
	return records
}

// fill gives every field under v a random value, unknown tags included.
func fill(rng *rand.Rand, v reflect.Value) {
	if tags, ok := reflect.TypeAssert[*kmsg.Tags](v.Addr()); ok {
		for rng.IntN(6) == 0 {
			tags.Set(uint32(50+rng.IntN(200)), make([]byte, rng.IntN(4)))
		}
		return
	}
	switch v.Kind() {
	case reflect.Struct:
		for _, field := range v.Fields() {
			fill(rng, field)
		}
	case reflect.Pointer:
		if rng.IntN(3) > 0 {
			v.Set(reflect.New(v.Type().Elem()))
			fill(rng, v.Elem())
		}
	case reflect.Slice, reflect.Array:
		if n := rng.IntN(5) - 1; n >= 0 && v.Kind() == reflect.Slice {
			v.Set(reflect.MakeSlice(v.Type(), n, n))
		}
		for i := range v.Len() {
			fill(rng, v.Index(i))
		}
	case reflect.String:
		v.SetString(string(bytes.Repeat([]byte{byte('a' + rng.IntN(26))}, rng.IntN(200))))
	case reflect.Bool:
		v.SetBool(rng.IntN(2) == 0)
	case reflect.Float64:
		v.SetFloat(rng.Float64())
	case reflect.Uint8, reflect.Uint16, reflect.Uint32:
		v.SetUint(rng.Uint64())
	default:
		v.SetInt(int64(rng.Uint64()))
	}
}

func randomRequest(rng *rand.Rand, key kmsg.Key, version int16) kmsg.Request {
	request := key.Request()
	fill(rng, reflect.ValueOf(request).Elem())
	request.SetVersion(version)
	return request
}

// allocated returns the bytes of heap that f allocates.
func allocated(f func()) int {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return int(after.TotalAlloc - before.TotalAlloc)
}

func wantEqual[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s (-want +got):\n%s",
			what, cmp.Diff(want, got, cmp.Exporter(func(reflect.Type) bool { return true })))
	}
}

func wantCode(t *testing.T, err error, want *kerr.Error) {
	t.Helper()
	if got := kerr.TypedErrorForCode(protocol.ErrorCode(err)); got != want {
		t.Fatalf("got %v (%v), want %v", got, err, want)
	}
}
