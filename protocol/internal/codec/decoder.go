// Package codec compresses and decompresses the records of a batch as a stream.
//
// Decoders and encoders are pooled, and each kind shares one budget for the
// whole process: a caller waits while it is spent. Whoever needs both takes the
// encoder first.
package codec

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"golang.org/x/sync/semaphore"
)

// ID is a codec's number in a batch's attributes.
type ID int8

// The codecs that Kafka defines.
const (
	None ID = iota
	Gzip
	Snappy
	LZ4
	Zstd
)

const (
	// maxZstdWindow is what the zstd format asks every decoder to support. Levels up to 19 stay within it.
	maxZstdWindow = 8 << 20
	// A block over wholeSnappyBlock is read through a window. librdkafka sends a batch as one block.
	wholeSnappyBlock = 16 << 20

	// A decoder is charged its worst case: a zstd window, two 4 MiB blocks of LZ4,
	// or its largest snappy block, and smallBuffers for the rest.
	decoderBudgetBytes = 20 << 20
	smallBuffers       = 1 << 20
	scratchBytes       = 32 << 10
)

var (
	// ErrTooLarge marks input that may be valid, but would cost too much to decompress.
	ErrTooLarge = errors.New("it is too large")

	errUnknown  = errors.New("the codec is unknown")
	errLZ4Frame = errors.New("it is not an LZ4 frame of independent blocks")

	decoderBudget = semaphore.NewWeighted(decoderBudgetBytes)
	// Each codec has its own pool. Otherwise the twenty decoders that gzip may use at once could each keep a zstd
	// window.
	decoders [Zstd + 1]sync.Pool
)

// Decoder reads one batch's records in plain form.
type Decoder struct {
	id      ID
	plain   io.Reader
	charged int64
	scratch [scratchBytes]byte
	src     bytes.Reader
	gzip    gzip.Reader
	snappy  snappyReader
	lz4     *lz4.Reader
	zstd    *zstd.Decoder
}

// NewDecoder returns a decoder of src, which the caller must close.
// It refuses snappy that needs a window of more than maxWindow, and of more than 16 MiB.
func NewDecoder(id ID, src []byte, maxWindow int) (*Decoder, error) {
	cost, err := decoderCost(id, src, max(maxWindow, wholeSnappyBlock))
	if err != nil {
		return nil, err
	}
	if err := decoderBudget.Acquire(context.Background(), cost); err != nil {
		return nil, err
	}
	d, _ := decoders[id].Get().(*Decoder)
	if d == nil {
		d = &Decoder{id: id}
	}
	d.charged = cost
	if err := d.start(id, src); err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

func decoderCost(id ID, src []byte, maxWindow int) (int64, error) {
	switch id {
	case Gzip:
		return smallBuffers, nil
	case Snappy:
		largest, err := snappyMemory(src)
		if largest > maxWindow {
			err = fmt.Errorf("%w: it needs a window of more than %d bytes", ErrTooLarge, maxWindow)
		}
		return min(smallBuffers+int64(largest), decoderBudgetBytes), err
	case LZ4, Zstd:
		return smallBuffers + maxZstdWindow, nil
	default:
		return 0, errUnknown
	}
}

func (d *Decoder) start(id ID, src []byte) error {
	d.src.Reset(src)
	switch id {
	case Gzip:
		d.plain = &d.gzip
		return d.gzip.Reset(&d.src)
	case Snappy:
		d.plain = &d.snappy
		d.snappy.reset(src)
		return nil
	case LZ4:
		return d.startLZ4(src)
	default:
		return d.startZstd(src)
	}
}

// startLZ4 refuses the kinds of frame that Java consumers could not read back.
func (d *Decoder) startLZ4(src []byte) error {
	const magic, independentBlocks = "\x04\x22\x4d\x18", 0x20
	if len(src) <= len(magic) || string(src[:len(magic)]) != magic || src[len(magic)]&independentBlocks == 0 {
		return errLZ4Frame
	}
	if d.lz4 == nil {
		d.lz4 = lz4.NewReader(nil)
	}
	d.lz4.Reset(&d.src)
	d.plain = d.lz4
	return nil
}

func (d *Decoder) startZstd(src []byte) (err error) {
	if d.zstd == nil {
		d.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true),
			zstd.WithDecoderMaxWindow(maxZstdWindow), zstd.WithDecodeBuffersBelow(0))
		if err != nil {
			return err
		}
	}
	d.plain = d.zstd

	// At levels 20 to 22 Java declares a window of up to 128 MiB for a batch of any size. Decoding with a smaller
	// window fails only if the data really refers further back.
	var header zstd.Header
	if header.Decode(src) == nil && !header.SingleSegment && header.WindowSize > maxZstdWindow {
		const windowAt, ourWindow = 5, (23 - 10) << 3 // the exponent counts from 1 KiB
		start := append(bytes.Clone(src[:windowAt]), ourWindow)
		d.src.Reset(src[len(start):])
		return d.zstd.Reset(io.MultiReader(bytes.NewReader(start), &d.src))
	}
	return d.zstd.Reset(&d.src)
}

func (d *Decoder) Read(p []byte) (int, error) {
	n, err := d.plain.Read(p)
	if errors.Is(err, zstd.ErrWindowSizeExceeded) || errors.Is(err, zstd.ErrDecoderSizeExceeded) {
		err = fmt.Errorf("%w: it needs a window of more than %d bytes", ErrTooLarge, maxZstdWindow)
	}
	return n, err
}

// Scratch returns a buffer that the caller may use until Close.
func (d *Decoder) Scratch() []byte { return d.scratch[:] }

// Detach gives back the decoder's share of the budget. It can still be used, and must still be closed.
func (d *Decoder) Detach() {
	decoderBudget.Release(d.charged)
	d.charged = 0
}

// Close gives the decoder back.
func (d *Decoder) Close() {
	charged := d.charged
	d.src.Reset(nil)
	d.snappy.release()
	if d.lz4 != nil {
		d.lz4.Reset(nil)
	}
	decoders[d.id].Put(d)
	decoderBudget.Release(charged)
}
