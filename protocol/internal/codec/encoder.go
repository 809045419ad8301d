package codec

import (
	"bufio"
	"errors"
	"io"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

const (
	// maxEncoders lets a producer's batch be recompressed while compaction is at work.
	maxEncoders      = 2
	zstdEncodeWindow = 1 << 20
)

var (
	encoderSlots = make(chan struct{}, maxEncoders)
	encoders     [Zstd + 1]sync.Pool
)

// compressor is what the writers of all the libraries have in common.
type compressor interface {
	io.WriteCloser
	Reset(io.Writer)
}

// encoder gathers a record's many small writes for a compressor.
type encoder struct {
	*bufio.Writer
	compressor compressor
	id         ID
	level      int
}

// NewEncoder returns a writer that compresses into dst, and must be closed once.
// The level counts as in Kafka's compression.*.level, and 0 is Kafka's default.
func NewEncoder(id ID, level int, dst io.Writer) (io.WriteCloser, error) {
	if id == None {
		return plainWriter{dst}, nil
	}
	if id < None || id > Zstd {
		return nil, errUnknown
	}
	encoderSlots <- struct{}{}
	e, _ := encoders[id].Get().(*encoder)
	if e == nil || e.level != level {
		c, err := newCompressor(id, level)
		if err != nil {
			<-encoderSlots
			return nil, err
		}
		e = &encoder{Writer: bufio.NewWriterSize(c, xerialBlockBytes), compressor: c, id: id, level: level}
	}
	e.compressor.Reset(dst)
	return e, nil
}

func (e *encoder) Close() error {
	err := errors.Join(e.Flush(), e.compressor.Close())
	if err == nil {
		e.compressor.Reset(nil)
		encoders[e.id].Put(e)
	}
	<-encoderSlots
	return err
}

func newCompressor(id ID, level int) (compressor, error) {
	switch id {
	case Gzip:
		if level == 0 {
			level = gzip.DefaultCompression
		}
		return gzip.NewWriterLevel(nil, level)
	case Snappy:
		return new(snappyWriter), nil
	case LZ4:
		w := lz4.NewWriter(nil)
		return w, w.Apply(lz4.BlockSizeOption(lz4.Block64Kb), lz4.ChecksumOption(false),
			lz4.CompressionLevelOption(lz4Level(level)))
	default:
		return zstd.NewWriter(nil, zstd.WithEncoderLevel(zstdLevel(level)), zstd.WithEncoderConcurrency(1),
			zstd.WithWindowSize(zstdEncodeWindow), zstd.WithLowerEncoderMem(true), zstd.WithEncoderCRC(false))
	}
}

// lz4Level maps Kafka's 1 to 17 on to the library's nine. Kafka's default, 9, means the fast compressor.
func lz4Level(level int) lz4.CompressionLevel {
	if level <= 0 || level == 9 {
		return lz4.Fast
	}
	return lz4.Level1 << min(level/2, 8)
}

// zstdLevel stops short of the library's best level, whose tables take over 30 MiB.
func zstdLevel(level int) zstd.EncoderLevel {
	if level == 0 {
		return zstd.SpeedDefault
	}
	return min(zstd.EncoderLevelFromZstd(level), zstd.SpeedBetterCompression)
}

type plainWriter struct{ io.Writer }

func (plainWriter) Close() error { return nil }
