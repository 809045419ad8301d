// Package filecache keeps recently used files open, so that thousands of
// partitions share a bounded number of descriptors and idle ones hold none.
package filecache

import (
	"sync"

	"skerry/internal/base/disk/vfs"
)

// Cache is safe for concurrent use. It exceeds its limit only by files in use.
type Cache struct {
	fs    vfs.FS
	limit int

	mu    sync.Mutex
	files map[key]*File
	idle  File // It heads a circular list, with the least recently used file first.
}

type key struct {
	name string
	mode vfs.Mode
}

// File is an open file on loan. Call Release, not Close.
type File struct {
	vfs.File
	cache      *Cache
	key        key
	users      int
	recent     bool
	prev, next *File
}

// New returns an empty cache.
func New(fs vfs.FS, limit int) *Cache {
	c := &Cache{fs: fs, limit: limit, files: map[key]*File{}}
	c.idle.prev, c.idle.next = &c.idle, &c.idle
	return c
}

// Cached lends a file if it is already open, and else returns nil. It does no I/O.
func (c *Cache) Cached(name string, mode vfs.Mode) *File {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.lend(key{name, mode &^ vfs.Create})
}

// Open lends a file.
func (c *Cache) Open(name string, mode vfs.Mode) (*File, error) {
	if f := c.Cached(name, mode); f != nil {
		return f, nil
	}
	opened, err := c.fs.Open(name, mode)
	if err != nil {
		return nil, err
	}
	k := key{name, mode &^ vfs.Create}
	var surplus []vfs.File
	c.mu.Lock()
	f := c.lend(k)
	if f != nil {
		surplus = append(surplus, opened)
	} else {
		f = &File{File: opened, cache: c, key: k, users: 1, recent: true}
		c.files[k] = f
	}
	for len(c.files) > c.limit && c.idle.next != &c.idle {
		surplus = append(surplus, c.remove(c.idle.next))
	}
	c.mu.Unlock()
	closeAll(surplus)
	return f, nil
}

// Release ends a loan.
func (f *File) Release() {
	c := f.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	if f.users--; f.users == 0 {
		f.prev, f.next = c.idle.prev, &c.idle
		f.prev.next, f.next.prev = f, f
	}
}

// CloseUnused closes the files that nobody has borrowed since the last call.
func (c *Cache) CloseUnused() {
	c.closeIf(func(f *File) bool {
		unused := !f.recent
		f.recent = false
		return unused
	})
}

// CloseIf closes the files not on loan whose names match.
func (c *Cache) CloseIf(match func(name string) bool) {
	c.closeIf(func(f *File) bool { return match(f.key.name) })
}

func (c *Cache) closeIf(match func(*File) bool) {
	var closing []vfs.File
	c.mu.Lock()
	for f := c.idle.next; f != &c.idle; f = f.next {
		if match(f) {
			closing = append(closing, c.remove(f))
		}
	}
	c.mu.Unlock()
	closeAll(closing)
}

func (c *Cache) lend(k key) *File {
	f := c.files[k]
	if f == nil {
		return nil
	}
	if f.users == 0 {
		f.unlink()
	}
	f.users, f.recent = f.users+1, true
	return f
}

func (c *Cache) remove(f *File) vfs.File {
	f.unlink()
	delete(c.files, f.key)
	return f.File
}

func (f *File) unlink() { f.prev.next, f.next.prev = f.next, f.prev }

func closeAll(files []vfs.File) {
	for _, f := range files {
		_ = f.Close() // Durability depends on syncs, never on close.
	}
}
