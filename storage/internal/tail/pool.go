// Package tail keeps the newest bytes of each segment in aligned pages from one pool.
//
// A page is held until its bytes are in the segment's file. After that it stays
// readable, because direct writes bypass the page cache, until the pool needs it.
// Nothing here does I/O.
//
// One writer at a time fills the pool and evicts from it. Readers only pin pages, copy from them and give
// them back, by the methods that say so. The pool's lock covers its lists and which pages a tail has, so the
// writer copies and checks bytes without it.
package tail

import (
	"slices"
	"sync"

	"skerry/internal/base/memory"
)

// Pool is a fixed number of pages, each one disk block long. Several may share one of the kernel's pages.
type Pool struct {
	region memory.Region
	block  int64

	mu      sync.Mutex
	pages   []page
	free    list
	clean   list // These whole pages are in their files, and the oldest is first.
	partial list // These last pages are in their files, but the next append needs them.
	aside   list // These were given back to the kernel, while others need the memory.

	extra overdraft
}

type page struct {
	owner      *Tail
	on         *list
	prev, next int32
	pins       int32
	checksum   uint32 // It covers the bytes that the tail has put in the page.
	inFile     bool   // The page is in the file, though it lies past the tail's Written position.
}

const none = -1

type list struct {
	first, last int32
	length      int
}

var emptyList = list{first: none, last: none}

// NewPool maps size bytes. They become resident as they are first used.
func NewPool(size int64, block int) (*Pool, error) {
	count := int(size) / block
	region, err := memory.Map(count * block)
	if err != nil {
		return nil, err
	}
	region.PreferHugePages()
	p := &Pool{region: region, block: int64(block), pages: make([]page, count)}
	p.free, p.clean, p.partial, p.aside, p.extra.idle = emptyList, emptyList, emptyList, emptyList, emptyList
	for i := range int32(count) {
		p.push(&p.free, i)
	}
	return p, nil
}

// Close unmaps the pool.
func (p *Pool) Close() {
	p.endOverdraft()
	p.region.Unmap()
}

// Pages is the size of the pool.
func (p *Pool) Pages() int { return len(p.pages) - len(p.extra.blocks) }

// Held is the number of pages that Reserve cannot take.
func (p *Pool) Held() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.held()
}

func (p *Pool) held() int { return len(p.pages) - p.free.length - p.clean.length - p.extra.idle.length }

// Reserve evicts whole, written pages until n are free, and reports whether it could.
func (p *Pool) Reserve(n int) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.endIdleOverdraft()
	if p.aside.length > p.Pages()-2*n {
		p.restore(max(p.Pages()-2*n, 0)) // One write may take half of the pages in use.
	}
	return p.evict(n)
}

func (p *Pool) evict(n int) bool {
	if p.Pages()-p.held() < n {
		return false
	}
	for p.free.length < n && p.clean.length > 0 {
		// A tail's pages turn clean in order, so the oldest is its first.
		p.pages[p.clean.first].owner.dropFirst()
	}
	return p.free.length >= n
}

// EvictPartialBlocks drops written partial pages until no more than goal are held. That
// is a last resort, since an append then has to read its page from the disk.
func (p *Pool) EvictPartialBlocks(goal int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.held() > goal && p.partial.length > 0 {
		p.pages[p.partial.first].owner.drop()
	}
}

// Shrink returns the memory of the free pages to the kernel.
func (p *Pool) Shrink() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.endIdleOverdraft()
	p.discard(&p.free)
}

// SetAside keeps n pages out of use and out of memory, and reports whether it has got them all. They count as held.
func (p *Pool) SetAside(n int) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.restore(n)
	if p.aside.length == n {
		return true
	}
	for wanted := n - p.aside.length; ; wanted = p.free.length + max(n-p.aside.length, len(p.pages)/64) {
		p.evict(min(wanted, p.Pages()-p.held()))
		p.setAsideKernelPages(n)
		if p.aside.length == n || p.free.length >= p.Pages()-p.held() {
			break
		}
	}
	for p.aside.length < n && p.free.length > 0 {
		p.push(&p.aside, p.free.first)
	}
	p.region.AvoidHugePages()
	p.discard(&p.aside)
	return p.aside.length == n
}

// setAsideKernelPages sets aside free pages, up to n in all, where that leaves one of the kernel's pages unused.
// The kernel can take back nothing smaller.
func (p *Pool) setAsideKernelPages(n int) {
	group := max(memory.Kernel.PageSize()/int(p.block), 1)
	inUse := func(pg page) bool { return pg.on != &p.free && pg.on != &p.aside }
	for first := 0; first+group <= len(p.pages) && p.aside.length < n; first += group {
		if slices.ContainsFunc(p.pages[first:first+group], inUse) {
			continue
		}
		for i := first; i < first+group && p.aside.length < n; i++ {
			p.push(&p.aside, int32(i))
		}
	}
}

// restore frees the pages that are set aside, but for n.
func (p *Pool) restore(n int) {
	for p.aside.length > n {
		p.push(&p.free, p.aside.first)
		if p.aside.length == 0 {
			p.region.PreferHugePages()
		}
	}
}

func (p *Pool) discard(l *list) {
	for from := 0; from < len(p.pages); from++ {
		to := from
		for to < len(p.pages) && p.pages[to].on == l {
			to++
		}
		if to > from {
			p.region[int64(from)*p.block : int64(to)*p.block].Discard()
		}
		from = to
	}
}

// Pins are pages whose bytes must stay put while a system call reads them.
type Pins []int32

// Unpin releases the pages and empties pins. A reader may call it.
func (p *Pool) Unpin(pins *Pins) {
	if len(*pins) == 0 {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, i := range *pins {
		pg := &p.pages[i]
		if pg.pins--; pg.pins == 0 && pg.owner == nil {
			p.recycle(i)
		}
	}
	*pins = (*pins)[:0]
}

func (p *Pool) bytes(i int32) []byte {
	if beyond := int(i) - p.Pages(); beyond >= 0 {
		return p.extra.blocks[beyond]
	}
	return p.region[int64(i)*p.block:][:p.block]
}

func (p *Pool) take(owner *Tail) int32 {
	i := p.free.first
	if i == none {
		i = p.extra.idle.first
	}
	p.unlist(i)
	p.pages[i].owner, p.pages[i].inFile, p.pages[i].checksum = owner, false, 0
	return i
}

func (p *Pool) give(i int32) {
	p.unlist(i)
	p.pages[i].owner = nil
	if p.pages[i].pins == 0 {
		p.recycle(i)
	}
}

func (p *Pool) push(l *list, i int32) {
	p.unlist(i)
	pg := &p.pages[i]
	pg.on, pg.prev, pg.next = l, l.last, none
	if l.last == none {
		l.first = i
	} else {
		p.pages[l.last].next = i
	}
	l.last = i
	l.length++
}

func (p *Pool) unlist(i int32) {
	pg := &p.pages[i]
	l := pg.on
	if l == nil {
		return
	}
	if pg.prev == none {
		l.first = pg.next
	} else {
		p.pages[pg.prev].next = pg.next
	}
	if pg.next == none {
		l.last = pg.prev
	} else {
		p.pages[pg.next].prev = pg.prev
	}
	pg.on = nil
	l.length--
}
