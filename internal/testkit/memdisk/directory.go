package memdisk

import (
	"io/fs"
	"path"
	"slices"
	"strings"
	"syscall"

	"skerry/internal/base/disk/vfs"
)

// A slot is a name in a directory. The zero slot stands for no name.
type slot struct {
	directory *node
	name      string
}

func (s slot) node() *node { return s.directory.entries[s.name] }

// A relink moves a node between slots. A create moves it from the zero slot, and a remove moves it there.
type relink struct {
	node     *node
	from, to slot
}

// slotSet holds the names on which the order of relinks depends.
type slotSet map[slot]bool

func (s slotSet) add(r relink) {
	s[r.from], s[r.to] = true, true
	delete(s, slot{})
}

func (s slotSet) overlaps(r relink) bool { return s[r.from] || s[r.to] }

func (r relink) applyTo(entriesOf func(*node) map[string]*node) {
	if r.from.directory != nil {
		delete(entriesOf(r.from.directory), r.from.name)
	}
	if r.to.directory != nil {
		entriesOf(r.to.directory)[r.to.name] = r.node
	}
}

func currentEntries(n *node) map[string]*node { return n.entries }
func syncedEntries(n *node) map[string]*node  { return n.syncedEntries }

func (d *Disk) relink(r relink) {
	r.applyTo(currentEntries)
	d.relinks = append(d.relinks, r)
}

// syncRelinks makes durable the chosen relinks, and earlier ones of the same names.
func (d *Disk) syncRelinks(chosen func(relink) bool) {
	var durable, rest []relink
	needed := slotSet{}
	for _, r := range slices.Backward(d.relinks) {
		if chosen(r) || needed.overlaps(r) {
			needed.add(r)
			durable = append(durable, r)
		} else {
			rest = append(rest, r)
		}
	}
	for _, r := range slices.Backward(durable) {
		r.applyTo(syncedEntries)
	}
	slices.Reverse(rest)
	d.relinks = rest
}

// locate finds the slot of a name, which may be empty.
func (d *Disk) locate(name string) (slot, error) {
	if !fs.ValidPath(name) || name == "." {
		return slot{}, fs.ErrInvalid
	}
	parent, err := d.find(path.Dir(name))
	if err != nil {
		return slot{}, err
	}
	if !parent.isDirectory() {
		return slot{}, syscall.ENOTDIR
	}
	return slot{parent, path.Base(name)}, nil
}

// locateExisting is locate for a name that must be in use.
func (d *Disk) locateExisting(name string) (slot, error) {
	s, err := d.locate(name)
	if err == nil && s.node() == nil {
		err = syscall.ENOENT
	}
	return s, err
}

func (d *Disk) find(name string) (*node, error) {
	if name == "." {
		return d.root, nil
	}
	s, err := d.locateExisting(name)
	if err != nil {
		return nil, err
	}
	return s.node(), nil
}

func (d *Disk) findFile(name string, create bool) (*node, error) {
	s, err := d.locate(name)
	switch {
	case err != nil:
		return nil, err
	case s.node() == nil && !create:
		return nil, syscall.ENOENT
	case s.node() == nil:
		d.relink(relink{node: newFile(), to: s})
	case s.node().isDirectory():
		return nil, syscall.EISDIR
	}
	return s.node(), nil
}

// Open implements vfs.FS.
func (d *Disk) Open(name string, mode vfs.Mode) (vfs.File, error) {
	c := Call{Kind: Open, Name: name}
	if mode&vfs.Create != 0 {
		c.Kind = Create
	}
	f := &file{disk: d, name: name, mode: mode}
	err := d.call(c, func() (err error) {
		if f.node, err = d.findFile(name, c.Kind == Create); err == nil {
			f.node.references++
			d.openFiles++
		}
		return err
	})
	if err != nil {
		if f.node != nil {
			_ = f.Close() // power failed during the call
		}
		return nil, err
	}
	return f, nil
}

// Mkdir implements vfs.FS.
func (d *Disk) Mkdir(name string) error {
	return d.call(Call{Kind: Mkdir, Name: name}, func() error {
		if n, err := d.find(name); err == nil {
			if !n.isDirectory() {
				return syscall.EEXIST
			}
			return nil
		}
		s, err := d.locate(name)
		if err == nil {
			d.relink(relink{node: newDirectory(), to: s})
		}
		return err
	})
}

// Remove implements vfs.FS.
func (d *Disk) Remove(name string) error {
	return d.call(Call{Kind: Remove, Name: name}, func() error {
		s, err := d.locateExisting(name)
		if err != nil {
			return err
		}
		if len(s.node().entries) > 0 {
			return syscall.ENOTEMPTY
		}
		d.release(s.node())
		d.relink(relink{node: s.node(), from: s})
		return nil
	})
}

// Rename implements vfs.FS.
func (d *Disk) Rename(from, to string) error {
	return d.call(Call{Kind: Rename, Name: from}, func() error {
		source, err := d.locateExisting(from)
		if err != nil {
			return err
		}
		target, err := d.locate(to)
		if err != nil || source == target {
			return err
		}
		if strings.HasPrefix(to, from+"/") {
			return syscall.EINVAL
		}
		if old := target.node(); old != nil {
			if err := checkReplace(old, source.node()); err != nil {
				return err
			}
			d.release(old)
		}
		d.relink(relink{source.node(), source, target})
		return nil
	})
}

func checkReplace(old, replacement *node) error {
	switch {
	case old.isDirectory() && !replacement.isDirectory():
		return syscall.EISDIR
	case !old.isDirectory() && replacement.isDirectory():
		return syscall.ENOTDIR
	case len(old.entries) > 0:
		return syscall.ENOTEMPTY
	}
	return nil
}

// List implements vfs.FS.
func (d *Disk) List(dir string) (names []string, err error) {
	err = d.call(Call{Kind: List, Name: dir}, func() error {
		n, err := d.find(dir)
		if err != nil {
			return err
		}
		if !n.isDirectory() {
			return syscall.ENOTDIR
		}
		names = n.names()
		return nil
	})
	return names, err
}

// Sync implements vfs.FS. Each name is a step of its own.
func (d *Disk) Sync(names ...string) error {
	for _, name := range names {
		err := d.perform(Call{Kind: Sync, Name: name}, action{
			run:  func(maySync bool) error { return d.sync(name, maySync) },
			fail: func() { d.dropUnsyncedWrites(name) },
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (d *Disk) sync(name string, maySync bool) error {
	n, err := d.find(name)
	if err != nil {
		return err
	}
	d.stats.Syncs++
	if maySync && n.isDirectory() {
		d.syncRelinks(func(r relink) bool { return r.from.directory == n || r.to.directory == n })
	} else if maySync {
		n.settle(n.current)
	}
	return nil
}
