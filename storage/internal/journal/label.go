package journal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io/fs"

	"skerry/internal/base/disk/vfs"
	"skerry/internal/base/memory"
)

// A block after each file's share of the ring holds a label. Without it, a file
// that has been emptied would look like one that no record has reached yet.
// From version 2 on, the salt and its complement follow. Another directory's file would look unused too.
const labelMagic = "SKL\x02"

func label(salt uint32) []byte {
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32([]byte(labelMagic), salt), ^salt)
}

// isForeign reports whether a block has a sound label with another salt.
func (j *Journal) isForeign(block []byte) bool {
	salt := binary.BigEndian.Uint32(block[len(labelMagic):])
	return salt != j.layout.Salt && bytes.HasPrefix(block, label(salt))
}

// openFile takes a missing file for an empty one, and gives a writable one its full size again.
func (j *Journal) openFile(name string, mode vfs.Mode) (vfs.File, error) {
	file, err := j.fs.Open(name, mode|vfs.Direct)
	if errors.Is(err, fs.ErrNotExist) {
		if mode&vfs.Write == 0 {
			return nil, nil
		}
		if err = j.fs.Mkdir(dir); err == nil {
			file, err = j.fs.Open(name, mode|vfs.Direct|vfs.Create)
		}
	}
	if err != nil {
		return nil, err
	}
	size, err := file.Size()
	if whole := j.layout.fileBytes() + int64(j.layout.Block); err == nil && size < whole && mode&vfs.Write != 0 {
		err = file.Allocate(whole)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

func (j *Journal) readLabels() error {
	block, err := memory.Map(j.layout.Block)
	if err != nil {
		return err
	}
	defer block.Unmap()
	for i, file := range j.files {
		if _, err := vfs.ReadAround(file, block, j.layout.fileBytes(), j.layout.Block); err != nil {
			return err
		}
		j.wiped[i] = bytes.Count(block, []byte{0}) == len(block) || j.isForeign(block)
	}
	return nil
}

// Wiped lists the files that have been deleted, cut short, filled with zeros or replaced by another directory's.
func (j *Journal) Wiped() (names []string) {
	for i, name := range Names() {
		if j.wiped[i] {
			names = append(names, name)
		}
	}
	return names
}

// Label puts those files back into service. A checkpoint must have freed them first.
func (j *Journal) Label() error {
	names := j.Wiped()
	if len(names) == 0 {
		return nil
	}
	block, err := memory.Map(j.layout.Block)
	if err != nil {
		return err
	}
	defer block.Unmap()
	copy(block, label(j.layout.Salt))
	for i, file := range j.files {
		if !j.wiped[i] {
			continue
		}
		if _, err := file.WriteAt(block, j.layout.fileBytes()); err != nil {
			return err
		}
	}
	clear(j.wiped[:])
	return j.fs.Sync(append(names, dir, ".")...)
}
