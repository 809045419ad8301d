package keymap

import (
	"bytes"
	"container/heap"
	"context"
	"encoding/binary"
	"slices"

	"github.com/klauspost/compress/zstd"
	"github.com/twmb/franz-go/pkg/kbin"
)

// blockBytes of each run are in memory during a merge.
const blockBytes = 8 << 10

// codec compresses blocks, or the keys of a compressed log could be larger than the log. Most maps never need it.
type codec struct {
	encoder *zstd.Encoder
	decoder *zstd.Decoder
}

func (c *codec) compress(dst, block []byte) (_ []byte, err error) {
	if c.encoder == nil {
		c.encoder, err = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
			zstd.WithWindowSize(2*blockBytes), zstd.WithEncoderCRC(false), zstd.WithAllLitEntropyCompression(true))
		if err != nil {
			return nil, err
		}
	}
	return c.encoder.EncodeAll(block, dst), nil
}

func (c *codec) decompress(dst, compressed []byte) (_ []byte, err error) {
	if c.decoder == nil {
		c.decoder, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxFrameBytes))
		if err != nil {
			return nil, err
		}
	}
	return c.decoder.DecodeAll(compressed, dst)
}

// run has the latest offset of each key among the offsets from..to, in order of key. An entry is the length of
// what its key shares with the one before, the rest of the key, and the difference of their offsets.
type run struct {
	start    place
	from, to int64
	count    int
	// outdated has a bit for each entry whose key is also in a later run.
	outdated []byte
}

// addBlocks writes the entries of a run.
func (f *file) addBlocks(t *table, order []int32) (err error) {
	var block, compressed, lastKey []byte
	var lastOffset int64
	for n, i := range order {
		key, offset, shared := t.key(t.entries[i]), t.entries[i].offset, 0
		for shared < min(len(key), len(lastKey)) && key[shared] == lastKey[shared] {
			shared++
		}
		block = kbin.AppendCompactBytes(binary.AppendUvarint(block, uint64(shared)), key[shared:])
		block = kbin.AppendVarlong(block, offset-lastOffset)
		lastKey, lastOffset = key, offset
		if len(block) < blockBytes && n < len(order)-1 {
			continue
		}
		if compressed, err = f.codec.compress(compressed[:0], block); err != nil {
			return err
		}
		block = block[:0]
		if err := f.add(frameBlock, compressed); err != nil {
			return err
		}
	}
	return nil
}

// cursor reads a run.
type cursor struct {
	*run
	file    *file
	scratch *[]byte
	at      place
	block   []byte
	rest    kbin.Reader

	read   int // It counts the entries so far, of which key and offset are the last.
	key    []byte
	offset int64
	err    error
}

func (f *file) cursor(r *run, scratch *[]byte) *cursor {
	return &cursor{run: r, file: f, scratch: scratch, at: r.start}
}

func (c *cursor) next() bool {
	if c.read == c.count {
		return false
	}
	if len(c.rest.Src) == 0 {
		if c.err = c.load(); c.err != nil {
			return false
		}
	}
	shared, suffix := c.rest.Uvarint(), c.rest.CompactBytes()
	c.offset += c.rest.Varlong()
	if !c.rest.Ok() || shared > uint32(len(c.key)) || c.offset < c.from || c.offset >= c.to {
		c.err = ErrDamaged
		return false
	}
	c.key = append(c.key[:shared], suffix...)
	c.read++
	return true
}

func (c *cursor) load() error {
	kind, payload, err := c.file.read(&c.at, c.scratch)
	if err != nil {
		return err
	}
	if c.block, err = c.file.codec.decompress(c.block[:0], payload); err != nil || kind != frameBlock {
		return ErrDamaged
	}
	c.rest.Src = c.block
	return nil
}

// cursors is a heap with the lowest key on top, and its latest offset first.
type cursors []*cursor

func (h cursors) Len() int      { return len(h) }
func (h cursors) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *cursors) Push(c any)   { *h = append(*h, c.(*cursor)) }

func (h *cursors) Pop() any {
	*h = (*h)[:len(*h)-1]
	return nil
}

func (h cursors) Less(i, j int) bool {
	order := bytes.Compare(h[i].key, h[j].key)
	return order < 0 || order == 0 && h[i].offset > h[j].offset
}

// merge reads all runs side by side, once, and marks their outdated entries.
func (f *file) merge(ctx context.Context, runs []*run) error {
	var open cursors
	var scratch, last []byte
	for _, r := range runs {
		r.outdated = make([]byte, (r.count+7)/8)
		if c := f.cursor(r, &scratch); c.next() {
			heap.Push(&open, c)
		} else if c.err != nil {
			return c.err
		}
	}
	for n := 0; len(open) > 0; n++ {
		if n%4096 == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		c := open[0]
		i := c.read - 1
		if n > 0 && bytes.Equal(c.key, last) {
			c.outdated[i/8] |= 1 << (i % 8)
		}
		last = append(last[:0], c.key...)
		switch {
		case c.next():
			heap.Fix(&open, 0)
		case c.err != nil:
			return c.err
		default:
			heap.Pop(&open)
		}
	}
	return nil
}

// appendLatest adds, in order, the offsets of a merged run that are the latest of their keys.
func (f *file) appendLatest(offsets []int64, r *run) ([]int64, error) {
	c := f.cursor(r, new([]byte))
	for i := 0; c.next(); i++ {
		if r.outdated[i/8]&(1<<(i%8)) == 0 {
			offsets = append(offsets, c.offset)
		}
	}
	slices.Sort(offsets)
	return offsets, c.err
}
