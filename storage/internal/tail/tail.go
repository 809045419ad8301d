package tail

// Tail is the end of one segment. Positions are bytes from the segment's start:
//
//	0            Start             Written              Size
//	| only in file | file and memory | only in memory (*) |
//
// (*) but for large runs, which reach the file early.
type Tail struct {
	pool    *Pool
	size    int64
	written int64
	edgeEnd int64 // where the bytes that SetEdge was last given end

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
	if t.count == 0 {
		return t.size
	}
	return t.firstBlock() * t.pool.block
}

// Fresh is the first position from which the tail has only what was appended to it.
// Bytes before that have been on the disk, and may have rotted there.
func (t *Tail) Fresh() int64 { return max(t.Start(), t.edgeEnd) }

// NeedsEdge reports whether the segment ends in a partial block that is not in
// memory. It must be given to SetEdge before anything is appended.
func (t *Tail) NeedsEdge() bool { return t.count == 0 && t.size%t.pool.block != 0 }

// SetEdge takes one reserved page for the bytes of the last, partial block.
func (t *Tail) SetEdge(edge []byte) {
	page := t.addPage(t.size / t.pool.block)
	t.pool.fill(page, 0, edge)
	t.pool.push(&t.pool.edges, page)
	t.edgeEnd = t.size
}

// Append copies data into reserved pages.
func (t *Tail) Append(data []byte) {
	block := t.pool.block
	for len(data) > 0 {
		var page int32
		if t.size%block == 0 {
			page = t.addPage(t.size / block)
		} else {
			page = t.pageAt(t.size)
			t.pool.unlist(page)
		}
		n := t.pool.fill(page, t.size%block, data)
		t.size += int64(n)
		data = data[n:]
	}
}

// Rewrite holds the last, partial block until it has been written again.
func (t *Tail) Rewrite() {
	if ragged := t.size % t.pool.block; ragged != 0 {
		t.pool.unlist(t.pageAt(t.size - 1))
		t.written = min(t.written, t.size-ragged)
	}
}

// AppendTo appends the resident bytes from..to to dst.
func (t *Tail) AppendTo(dst []byte, from, to int64) []byte {
	for from < to {
		piece := t.piece(from, to)
		dst = append(dst, piece...)
		from += int64(len(piece))
	}
	return dst
}

// Pin appends the resident bytes from..to to pieces without copying them.
func (t *Tail) Pin(pieces [][]byte, pins *Pins, from, to int64) [][]byte {
	for previous := int32(none - 1); from < to; {
		page, piece := t.pageAt(from), t.piece(from, to)
		t.pool.pages[page].pins++
		*pins = append(*pins, page)
		// The pool and each overdraft are mappings of their own, and a piece's capacity ends with its mapping.
		if last := len(pieces) - 1; page == previous+1 && len(pieces[last]) < cap(pieces[last]) {
			pieces[last] = pieces[last][:len(pieces[last])+len(piece)]
		} else {
			pieces = append(pieces, piece)
		}
		previous = page
		from += int64(len(piece))
	}
	return pieces
}

// Unwritten returns the first stretch of whole blocks in from..to that the file lacks.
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
	block := t.pool.block
	for pos := from; pos < to; pos += block {
		t.pool.pages[t.pageAt(pos)].inFile = true
	}
	for t.written < t.size && t.pool.pages[t.pageAt(t.written)].inFile {
		t.pool.push(&t.pool.clean, t.pageAt(t.written))
		t.written += block - t.written%block
	}
}

// WroteEdge notes that the file holds everything up to end, in a partial block.
func (t *Tail) WroteEdge(end int64) {
	t.written = end
	if end == t.size {
		t.pool.push(&t.pool.edges, t.pageAt(end-1))
	}
}

// Drop gives up every page, written or not.
func (t *Tail) Drop() {
	for t.count > 0 {
		t.dropFirst()
	}
}

func (t *Tail) dropFirst() {
	t.pool.give(t.pageAt(t.Start()))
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

func (t *Tail) piece(from, to int64) []byte {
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
