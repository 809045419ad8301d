package producers

import (
	"maps"
	"slices"
	"sort"
)

const (
	// pageProducers keeps a page at about 500 bytes, which is what a change to one producer costs a checkpoint.
	pageProducers = 32
	// pageOverhead is the memory that a page takes beside its data.
	pageOverhead = 64
)

// A Page holds producers with neighbouring ids, in order. It never changes: a change makes another.
type Page struct {
	// First is its lowest id.
	First int64
	// Data is never empty.
	Data []byte

	earliest, latest int64 // They bound the append times of the page's producers.
	count            int
}

// entry is a producer with its id.
type entry struct {
	id int64
	Producer
}

// PackedBytes is the memory that the pages take.
func (t *Table) PackedBytes() int { return t.bytes }

// Pages returns what Pack would leave, in order. The caller must not change or keep the slice.
func (t *Table) Pages() []Page {
	if len(t.unpacked) == 0 {
		return t.pages
	}
	clone := *t
	clone.pages = slices.Clone(t.pages)
	clone.Pack()
	return clone.pages
}

// pageOf returns the index of the page in which an id belongs.
func (t *Table) pageOf(id int64) int {
	return max(sort.Search(len(t.pages), func(i int) bool { return t.pages[i].First > id })-1, 0)
}

func (t *Table) findPacked(id int64) (p Producer, found bool) {
	if len(t.pages) == 0 {
		return p, false
	}
	for r := readPage(t.pages[t.pageOf(id)].Data); r.next() && r.id <= id; {
		if r.id == id {
			return r.Producer, true
		}
	}
	return p, false
}

// Pack moves the producers that have written since the last call into pages. It leaves all other pages alone.
func (t *Table) Pack() {
	if len(t.unpacked) == 0 {
		return
	}
	var entries []entry
	for ids := slices.Sorted(maps.Keys(t.unpacked)); len(ids) > 0; {
		from := t.pageOf(ids[0])
		to, n := min(from+1, len(t.pages)), len(ids)
		if to < len(t.pages) {
			n, _ = slices.BinarySearch(ids, t.pages[to].First)
		}
		entries = t.merge(entries[:0], t.pages[from:to], ids[:n])
		t.replace(from, to, entries)
		ids = ids[n:]
	}
	t.unpacked = nil
}

// merge appends, in order, the producers of the pages and the unpacked ones with the given ids.
func (t *Table) merge(entries []entry, pages []Page, ids []int64) []entry {
	for _, page := range pages {
		for r := readPage(page.Data); r.next(); {
			for ; len(ids) > 0 && ids[0] <= r.id; ids = ids[1:] {
				entries = append(entries, entry{ids[0], *t.unpacked[ids[0]]})
			}
			if t.unpacked[r.id] == nil {
				entries = append(entries, r.entry)
			}
		}
	}
	for _, id := range ids {
		entries = append(entries, entry{id, *t.unpacked[id]})
	}
	return entries
}

// replace puts pages of the entries in the place of the pages from..to.
func (t *Table) replace(from, to int, entries []entry) {
	// New producers mostly come last, so pages are filled there. Elsewhere they are split evenly, to leave room.
	size := pageProducers
	if to < len(t.pages) && len(entries) > size {
		count := (len(entries) + size - 1) / size
		size = (len(entries) + count - 1) / count
	}
	var pages []Page
	for chunk := range slices.Chunk(entries, size) {
		pages = append(pages, newPage(chunk))
	}
	t.bytes += memoryOf(pages) - memoryOf(t.pages[from:to])
	t.pages = slices.Replace(t.pages, from, to, pages...)
}

func memoryOf(pages []Page) (bytes int) {
	for _, page := range pages {
		bytes += pageOverhead + len(page.Data)
	}
	return bytes
}

// Active counts the producers whose last write is not stale. It opens only the pages that have both sorts.
func (t *Table) Active(stale func(appendTime int64) bool) (count int) {
	for _, page := range t.Pages() {
		switch earliest, latest := stale(page.earliest), stale(page.latest); {
		case !earliest && !latest:
			count += page.count
		case !earliest || !latest:
			for r := readPage(page.Data); r.next(); {
				if !stale(r.AppendTime) {
					count++
				}
			}
		}
	}
	return count
}

// Expire forgets the producers whose last write is stale and that are not in a transaction, and tells of each.
// It opens only the pages that have such a write.
func (t *Table) Expire(stale func(appendTime int64) bool, inTransaction func(id int64) bool, forgotten func(id int64)) {
	t.Pack()
	var kept []entry
	pages := t.pages[:0]
	for _, page := range t.pages {
		had := t.count
		// After a jump of the clock, the oldest write may have the latest time.
		if stale(page.earliest) || stale(page.latest) {
			kept = kept[:0]
			for r := readPage(page.Data); r.next(); {
				if stale(r.AppendTime) && !inTransaction(r.id) {
					t.count--
					forgotten(r.id)
				} else {
					kept = append(kept, r.entry)
				}
			}
		}
		if t.count == had {
			pages = append(pages, page)
		} else if len(kept) > 0 {
			pages = append(pages, newPage(kept))
		}
	}
	clear(t.pages[len(pages):])
	if len(pages) <= cap(pages)/4 {
		pages = append([]Page(nil), pages...)
	}
	t.pages, t.bytes = pages, memoryOf(pages)
}
