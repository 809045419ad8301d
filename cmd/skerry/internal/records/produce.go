package records

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"skerry/cmd/skerry/internal/client"
)

const (
	// recordBytesMax bounds what is read in search of the end of a record.
	recordBytesMax = 64 << 20
	// bufferedBytesMin is how far reading may run ahead of the broker, unless one batch is larger.
	bufferedBytesMin = 8 << 20
)

// AnyPartition leaves the choice to the key when producing, and means all of them when consuming.
const AnyPartition = -1

// Production says what to make of the input.
type Production struct {
	Format
	Topic       string
	Partition   int32
	Key         []byte // for records that have none
	Headers     []kgo.RecordHeader
	Compression kgo.CompressionCodec
}

// ParseHeaders reads NAME=VALUE pairs.
func ParseHeaders(pairs []string) (headers []kgo.RecordHeader, err error) {
	for _, pair := range pairs {
		name, value, ok := strings.Cut(pair, "=")
		if !ok {
			return nil, fmt.Errorf("--header %q: write NAME=VALUE", pair)
		}
		headers = append(headers, kgo.RecordHeader{Key: name, Value: []byte(value)})
	}
	return headers, nil
}

// ParseCompression reads the name of a codec.
func ParseCompression(name string) (kgo.CompressionCodec, error) {
	codec, ok := map[string]kgo.CompressionCodec{
		"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(),
		"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
	}[strings.ToLower(name)]
	if !ok {
		return codec, fmt.Errorf("--compression: %q is not one of none, gzip, snappy, lz4 and zstd", name)
	}
	return codec, nil
}

// Produce sends records until the input or ctx ends, or one fails. It waits
// for those that it sent, and returns how many the broker acknowledged.
func Produce(ctx context.Context, c *client.Client, in io.Reader, p Production) (int64, error) {
	batchBytes, err := p.inspectTopic(ctx, c)
	if err != nil {
		return 0, err
	}
	kafka, err := c.NewKafkaClient(p.options(c, batchBytes)...)
	if err != nil {
		return 0, err
	}
	defer kafka.Close()

	var stored atomic.Int64
	var failure atomic.Pointer[error]
	sending := context.WithoutCancel(ctx)
	reading, stop := context.WithCancel(ctx)
	defer stop()
	fail := func(err error) {
		failure.CompareAndSwap(nil, &err)
		stop()
	}
	// A read of standard input cannot be interrupted, so it has a goroutine of its own.
	go func() {
		defer stop()
		err := p.read(in, func(r *kgo.Record, place string) bool {
			done := func(_ *kgo.Record, err error) {
				if err != nil {
					fail(fmt.Errorf("%s: %w", place, p.explain(c, err)))
					return
				}
				stored.Add(1)
			}
			if p.complete(r); len(r.Key)+len(r.Value) > batchBytes {
				done(r, kerr.MessageTooLarge) // now, before later lines overtake it
			} else {
				kafka.Produce(sending, r, done)
			}
			return reading.Err() == nil
		})
		if err != nil {
			fail(err)
		}
	}()
	<-reading.Done()
	err = cmp.Or(ctx.Err(), kafka.Flush(sending))
	if first := failure.Load(); first != nil {
		err = *first
	}
	return stored.Load(), err
}

// inspectTopic checks the partition, and returns the largest batch that the topic takes.
func (p Production) inspectTopic(ctx context.Context, c *client.Client) (batchBytes int, err error) {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	if p.Partition != AnyPartition {
		if err := c.CheckPartition(ctx, p.Topic, p.Partition); err != nil {
			return 0, err
		}
	}
	settings, err := c.Settings(ctx, p.Topic)
	if err != nil && !errors.Is(err, client.ErrNoTopic) {
		return 0, err
	}
	for _, s := range settings {
		if n, err := strconv.Atoi(s.Value); err == nil && s.Name == "max.message.bytes" {
			return min(max(n, 512), recordBytesMax), nil // the Kafka client takes no less
		}
	}
	return 1 << 20, nil // the topic is yet to be made, probably with Kafka's default
}

func (p Production) options(c *client.Client, batchBytes int) []kgo.Opt {
	partitioner := kgo.StickyKeyPartitioner(nil) // hashes keys as the Java client does
	if p.Partition != AnyPartition {
		partitioner = kgo.ManualPartitioner()
	}
	return []kgo.Opt{
		kgo.DefaultProduceTopic(p.Topic),
		kgo.AllowAutoTopicCreation(),
		kgo.RecordPartitioner(partitioner),
		kgo.ProducerBatchCompression(p.Compression),
		kgo.ProducerBatchMaxBytes(int32(batchBytes)),
		kgo.MaxBufferedBytes(max(batchBytes, bufferedBytesMin)),
		kgo.RecordDeliveryTimeout(c.Timeout),
		kgo.AllowIdempotentProduceCancellation(),
	}
}

// read calls send with each record and its place in the input, until send returns false.
func (p Production) read(in io.Reader, send func(r *kgo.Record, place string) bool) error {
	if p.Raw {
		value, err := io.ReadAll(io.LimitReader(in, recordBytesMax+1))
		if len(value) > recordBytesMax {
			return errors.New("the input is over 64MiB, which is too much for one record")
		}
		if err == nil {
			send(&kgo.Record{Value: value}, "the input")
		}
		return err
	}
	lines := bufio.NewScanner(transform.NewReader(in, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(make([]byte, 64<<10), recordBytesMax)
	number := 1
	for ; lines.Scan(); number++ {
		r, err := p.parse(lines.Bytes())
		if err != nil {
			return fmt.Errorf("line %d: %w", number, err)
		}
		if r != nil && !send(r, "line "+strconv.Itoa(number)) {
			return nil
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("line %d is over 64MiB, which is too much for one record", number)
	}
	return lines.Err()
}

// complete adds what the flags give to every record.
func (p Production) complete(r *kgo.Record) {
	if r.Key == nil {
		r.Key = p.Key
	}
	r.Partition, r.Headers = p.Partition, append(r.Headers, p.Headers...)
}

func (p Production) explain(c *client.Client, err error) error {
	if errors.Is(err, kerr.MessageTooLarge) {
		return fmt.Errorf("the record is larger than the topic allows; raise the limit with `skerry topic alter %s --set max.message.bytes=SIZE`", p.Topic)
	}
	return c.Explain(client.ProduceError(p.Topic, err))
}
