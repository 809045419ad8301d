package tail

// Tail is the end of one segment. Positions are bytes from the segment's start:
//
//	0            Start             Written              Size
//	| only in file | file and memory | only in memory (*) |
//
// (*) but for direct writes, which reach the file early.
type Tail struct {
	pool        *Pool
	size        int64
	written     int64
	reloadedEnd int64 // The bytes that SetPartialBlock was last given end here.

	// The resident pages are the segment's last count blocks. Block n is at ring[n mod len].
	ring  []int32
	count int
}

// Reset makes t the empty tail of a segment whose file holds size bytes.
func (t *Tail) Reset(pool *Pool, size int64) {
	t.Drop()
	*t = Tail{pool: pool, size: size, written: size}
}

// Size is the length of the segment.
func (t *Tail) Size() int64 { return t.size }

// Written is how much of the segment its file holds without a gap.
func (t *Tail) Written() int64 { return t.written }

// Start is the first position in memory, or Size if there is none.
func (t *Tail) Start() int64 {
	start, _ := t.Resident()
	return start
}

func (t *Tail) start() int64 {
	if t.count == 0 {
		return t.size
	}
	return t.firstBlock() * t.pool.block
}

// Resident returns Start, and the first position from which the tail has only what was appended to it.
// Bytes before fresh have been on the disk, and may have rotted there. A reader may call it.
func (t *Tail) Resident() (start, fresh int64) {
	t.pool.mu.Lock()
	defer t.pool.mu.Unlock()
	return t.start(), t.fresh()
}

func (t *Tail) fresh() int64 { return max(t.start(), t.reloadedEnd) }

// CopyResident fills the end of buf with the bytes at a position that are in memory. It returns how many
// bytes before them have to come from the file. A reader may call it.
func (t *Tail) CopyResident(buf []byte, position int64) (inFile int64) {
	t.pool.mu.Lock()
	defer t.pool.mu.Unlock()
	inFile = min(max(t.start()-position, 0), int64(len(buf)))
	t.AppendTo(buf[:inFile], position+inFile, position+int64(len(buf)))
	return inFile
}

// PinFresh is Pin for a reader. If from is not in the fresh part of the tail, it pins nothing, and returns
// the position up to which the bytes have to be read and verified instead. Otherwise it returns from.
func (t *Tail) PinFresh(buffers [][]byte, pins *Pins, from, to int64) (_ [][]byte, unverifiedTo int64) {
	t.pool.mu.Lock()
	defer t.pool.mu.Unlock()
	if start := t.start(); from < start {
		return buffers, start
	}
	if fresh := t.fresh(); from < fresh {
		return buffers, fresh
	}
	return t.pin(buffers, pins, from, to), from
}

// NeedsPartialBlock reports whether the segment ends in a partial block that is not in
// memory. It must be given to SetPartialBlock before anything is appended.
func (t *Tail) NeedsPartialBlock() bool { return t.count == 0 && t.size%t.pool.block != 0 }

// SetPartialBlock takes one reserved page for the bytes of the last, partial block.
func (t *Tail) SetPartialBlock(data []byte) {
	t.pool.mu.Lock()
	defer t.pool.mu.Unlock()
	page := t.addPage(t.size / t.pool.block)
	t.pool.fill(page, 0, data)
	t.pool.push(&t.pool.partial, page)
	t.reloadedEnd = t.size
}

// Append copies data into reserved pages.
func (t *Tail) Append(data []byte) {
	position := t.size
	t.grow(int64(len(data)))
	// The copy needs no lock, because readers learn of these bytes only afterwards.
	for len(data) > 0 {
		n := t.pool.fill(t.pageAt(position), position%t.pool.block, data)
		position, data = position+int64(n), data[n:]
	}
}

func (t *Tail) grow(bytes int64) {
	t.pool.mu.Lock()
	defer t.pool.mu.Unlock()
	block := t.pool.block
	if bytes > 0 && t.size%block != 0 {
		t.pool.unlist(t.pageAt(t.size))
	}
	for next := (t.size + block - 1) / block; next*block < t.size+bytes; next++ {
		t.addPage(next)
	}
	t.size += bytes
}

// Rewrite holds the last, partial block until it has been written again.
func (t *Tail) Rewrite() {
	t.pool.mu.Lock()
	defer t.pool.mu.Unlock()
	if ragged := t.size % t.pool.block; ragged != 0 {
		t.pool.unlist(t.pageAt(t.size - 1))
		t.written = min(t.written, t.size-ragged)
	}
}

// AppendTo appends the resident bytes from..to to dst.
func (t *Tail) AppendTo(dst []byte, from, to int64) []byte {
	for from < to {
		buffer := t.bytesAt(from, to)
		dst = append(dst, buffer...)
		from += int64(len(buffer))
	}
	return dst
}

// Pin appends the resident bytes from..to to buffers without copying them.
func (t *Tail) Pin(buffers [][]byte, pins *Pins, from, to int64) [][]byte {
	t.pool.mu.Lock()
	defer t.pool.mu.Unlock()
	return t.pin(buffers, pins, from, to)
}

func (t *Tail) pin(buffers [][]byte, pins *Pins, from, to int64) [][]byte {
	for previous := int32(none - 1); from < to; {
		page, buffer := t.pageAt(from), t.bytesAt(from, to)
		t.pool.pages[page].pins++
		*pins = append(*pins, page)
		// The pool and each overdraft are mappings of their own, and a buffer's capacity ends with its mapping.
		if last := len(buffers) - 1; page == previous+1 && len(buffers[last]) < cap(buffers[last]) {
			buffers[last] = buffers[last][:len(buffers[last])+len(buffer)]
		} else {
			buffers = append(buffers, buffer)
		}
		previous = page
		from += int64(len(buffer))
	}
	return buffers
}

// Unwritten returns the first range of whole blocks in from..to that the file lacks.
func (t *Tail) Unwritten(from, to int64) (start, end int64) {
	block := t.pool.block
	start, to = max(from, t.written)/block*block, to/block*block
	for start < to && t.pool.pages[t.pageAt(start)].inFile {
		start += block
	}
	for end = start; end < to && !t.pool.pages[t.pageAt(end)].inFile; {
		end += block
	}
	return start, end
}

// Wrote notes that the file holds the whole blocks from..to.
func (t *Tail) Wrote(from, to int64) {
	t.pool.mu.Lock()
	defer t.pool.mu.Unlock()
	block := t.pool.block
	for pos := from; pos < to; pos += block {
		t.pool.pages[t.pageAt(pos)].inFile = true
	}
	for t.written < t.size && t.pool.pages[t.pageAt(t.written)].inFile {
		t.pool.push(&t.pool.clean, t.pageAt(t.written))
		t.written += block - t.written%block
	}
}

// WrotePartialBlock notes that the file holds everything up to end, in a partial block.
func (t *Tail) WrotePartialBlock(end int64) {
	t.pool.mu.Lock()
	defer t.pool.mu.Unlock()
	t.written = end
	if end == t.size {
		t.pool.push(&t.pool.partial, t.pageAt(end-1))
	}
}

// Drop gives up every page, written or not. The last user of a retired segment may call it.
func (t *Tail) Drop() {
	if t.pool == nil {
		return
	}
	t.pool.mu.Lock()
	defer t.pool.mu.Unlock()
	t.drop()
}

func (t *Tail) drop() {
	for t.count > 0 {
		t.dropFirst()
	}
}

func (t *Tail) dropFirst() {
	t.pool.give(t.pageAt(t.start()))
	if t.count--; t.count == 0 {
		t.ring = nil
	}
}

func (t *Tail) firstBlock() int64 {
	return (t.size+t.pool.block-1)/t.pool.block - int64(t.count)
}

func (t *Tail) pageAt(pos int64) int32 {
	return t.ring[pos/t.pool.block&int64(len(t.ring)-1)]
}

func (t *Tail) bytesAt(from, to int64) []byte {
	rest := t.pool.bytes(t.pageAt(from))[from%t.pool.block:]
	return rest[:min(int64(len(rest)), to-from)]
}

func (t *Tail) addPage(block int64) int32 {
	if t.count == len(t.ring) {
		grown := make([]int32, max(4, 2*t.count))
		for b := block - int64(t.count); b < block; b++ {
			grown[b&int64(len(grown)-1)] = t.ring[b&int64(len(t.ring)-1)]
		}
		t.ring = grown
	}
	page := t.pool.take(t)
	t.ring[block&int64(len(t.ring)-1)] = page
	t.count++
	return page
}
