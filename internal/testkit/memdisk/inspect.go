package memdisk

import (
	"bytes"
	"path"
)

// Files returns the full name of every file, directory by directory in sorted order. Like ReadFile and WriteFile, it
// does not count as a step, gets no fault, and works after a power cut.
func (d *Disk) Files() (names []string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.root.walk(".", func(name string, _ *node) { names = append(names, name) })
	return names
}

func (n *node) walk(name string, visitFile func(string, *node)) {
	if !n.isDirectory() {
		visitFile(name, n)
	}
	for _, child := range n.names() {
		n.entries[child].walk(path.Join(name, child), visitFile)
	}
}

// ReadFile returns a copy of a file's bytes, synced or not.
func (d *Disk) ReadFile(name string) ([]byte, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	n, err := d.findFile(name, false)
	if err != nil {
		return nil, Call{Kind: Read, Name: name}.wrap(err)
	}
	data := make([]byte, n.current.size)
	n.current.read(data, 0)
	return data, nil
}

// WriteFile durably replaces a file's bytes, as damage to the medium would.
// Open files see the change. A missing file is created, with a durable entry.
func (d *Disk) WriteFile(name string, data []byte) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	n, err := d.findFile(name, true)
	if err == nil {
		err = d.charge(n, int64(len(data)))
	}
	if err != nil {
		return Call{Kind: Write, Name: name}.wrap(err)
	}
	replacement := content{size: int64(len(data))}
	replacement.write(bytes.Clone(data), 0)
	n.settle(replacement)
	clear(n.resident)
	d.syncRelinks(func(r relink) bool { return r.node == n })
	return nil
}
