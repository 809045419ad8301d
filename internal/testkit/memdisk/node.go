package memdisk

import (
	"maps"
	"math"
	"slices"
)

// node is a file or a directory, as programs see it and as it is on the medium.
type node struct {
	references int

	current, synced content
	unsynced        []change       // what leads from synced to current, oldest first
	resident        map[int64]bool // the blocks in the page cache

	entries, syncedEntries map[string]*node // nil in a file
}

func newFile() *node {
	return &node{references: 1, resident: map[int64]bool{}}
}

func newDirectory() *node {
	return &node{references: 1, entries: map[string]*node{}, syncedEntries: map[string]*node{}}
}

func (n *node) isDirectory() bool { return n.entries != nil }

func (n *node) names() []string { return slices.Sorted(maps.Keys(n.entries)) }

type changeKind uint8

const (
	wrote changeKind = iota
	// wroteDurably is listed only so that earlier changes cannot undo it.
	wroteDurably
	grew
	shrank
)

// change is a write of data at offset, or a change of the size to offset.
type change struct {
	kind   changeKind
	offset int64
	data   []byte
}

func (c change) end() int64 { return c.offset + int64(len(c.data)) }

func (c change) applyTo(file *content) {
	switch c.kind {
	case wrote:
		file.write(c.data, c.offset)
	case wroteDurably:
		file.write(c.data, c.offset)
		file.grow(c.end())
	case grew:
		file.grow(c.offset)
	case shrank:
		file.truncate(min(file.size, c.offset))
	}
}

// endangers reports whether c, landing late, could harm the bytes of a later write.
func (c change) endangers(later change) bool {
	first, limit := c.offset/blockSize, blocksIn(c.end())
	if c.kind == shrank {
		limit = math.MaxInt64
	}
	return c.kind != grew && first < blocksIn(later.end()) && later.offset/blockSize < limit
}

func (n *node) record(c change) {
	c.applyTo(&n.current)
	n.unsynced = append(n.unsynced, c)
}

func (n *node) write(data []byte, offset int64) {
	c := change{wrote, offset, data}
	n.resize(max(n.current.size, c.end()))
	n.record(c)
}

func (n *node) writeDurably(data []byte, offset int64) {
	c := change{wroteDurably, offset, data}
	c.applyTo(&n.synced)
	if slices.ContainsFunc(n.unsynced, func(earlier change) bool { return earlier.endangers(c) }) {
		n.record(c)
	} else {
		c.applyTo(&n.current)
	}
}

func (n *node) resize(size int64) {
	if size > n.current.size {
		n.record(change{kind: grew, offset: size})
	} else if size < n.current.size {
		n.setResident(blocksIn(size), blocksIn(n.current.size), false)
		n.record(change{kind: shrank, offset: size})
	}
}

// settle makes the given content both what programs see and what is durable.
func (n *node) settle(c content) {
	n.current, n.synced, n.unsynced = c, c.clone(), nil
}

// setResident moves the blocks from first up to limit into or out of the page cache.
func (n *node) setResident(first, limit int64, resident bool) {
	if !resident {
		maps.DeleteFunc(n.resident, func(i int64, _ bool) bool { return first <= i && i < limit })
		return
	}
	for i := first; i < limit; i++ {
		n.resident[i] = true
	}
}
