package memdisk

import "slices"

// block never changes once a content holds it, so copies of a file share it.
type block [blockSize]byte

var zeroBlock block

// content is one version of a file. Missing blocks read as zeros.
type content struct {
	size   int64
	blocks []*block
}

func blocksIn(size int64) int64 { return (size + blockSize - 1) / blockSize }

func (c *content) clone() content {
	return content{c.size, slices.Clone(c.blocks)}
}

func (c *content) block(index int64) *block {
	if index < int64(len(c.blocks)) && c.blocks[index] != nil {
		return c.blocks[index]
	}
	return &zeroBlock
}

func (c *content) read(p []byte, offset int64) int {
	p = p[:max(0, min(int64(len(p)), c.size-offset))]
	for done := 0; done < len(p); {
		at := offset + int64(done)
		done += copy(p[done:], c.block(at / blockSize)[at%blockSize:])
	}
	return len(p)
}

// write leaves the size alone, which reaches a disk apart from the data.
// It keeps p, which must not change afterwards.
func (c *content) write(p []byte, offset int64) {
	if missing := int(blocksIn(offset+int64(len(p)))) - len(c.blocks); missing > 0 {
		c.blocks = append(c.blocks, make([]*block, missing)...)
	}
	for len(p) > 0 {
		index, within := offset/blockSize, offset%blockSize
		n := min(len(p), int(blockSize-within))
		if n == blockSize {
			c.blocks[index] = (*block)(p)
		} else {
			patched := *c.block(index)
			copy(patched[within:], p)
			c.blocks[index] = &patched
		}
		p, offset = p[n:], offset+int64(n)
	}
}

func (c *content) grow(size int64) { c.size = max(c.size, size) }

// truncate sets the size and discards all that was written beyond it.
func (c *content) truncate(size int64) {
	c.size = size
	if keep := blocksIn(size); keep <= int64(len(c.blocks)) {
		c.blocks = c.blocks[:keep]
		c.write(zeroBlock[:keep*blockSize-size], size)
	}
}
