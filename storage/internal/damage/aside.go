package damage

import (
	"bytes"
	"errors"
	"fmt"
	"skerry/internal/base/disk/vfs"
	"skerry/storage/internal/segment"
	"strings"
)

// AsideDir holds the damaged bytes that were set aside. Nothing ever removes it.
const AsideDir = "damaged"

func asideName(name string) string { return AsideDir + "/" + strings.ReplaceAll(name, "/", "-") }

// IsZero reports whether data has only zeros.
func IsZero(data []byte) bool { return len(bytes.TrimRight(data, "\x00")) == 0 }

// Keep sets a copy of damaged bytes aside, unless they are only zeros. Keeping the same again changes nothing.
func (t *Tracker) Keep(name string, position int64, data []byte) (kept string, err error) {
	if IsZero(data) {
		return "", nil
	}
	kept = fmt.Sprintf("%s@%d.%08x", asideName(name), position, segment.Checksum(0, data))
	t.keeping.Lock()
	defer t.keeping.Unlock()
	return kept, t.dir.Reserve.Guard(true, func() error {
		if err := t.makeAsideDir(); err != nil {
			return err
		}
		return vfs.Publish(t.dir.FS, kept, data)
	})
}

func (t *Tracker) makeAsideDir() error {
	if err := t.dir.FS.Mkdir(AsideDir); err != nil {
		return err
	}
	return t.dir.FS.Sync(".")
}

// MoveAside keeps a whole file by moving it. Unique is a new id, since a name may come again after a later recovery.
func (t *Tracker) MoveAside(name string, unique int64) error {
	if err := t.makeAsideDir(); err != nil {
		return err
	}
	t.dir.CloseFiles(name)
	return errors.Join(t.dir.FS.Rename(name, fmt.Sprintf("%s.%x", asideName(name), unique)), t.dir.FS.Sync(AsideDir))
}

// KeepWhole sets aside a copy of all of a file. Keeping the same again changes nothing.
func (t *Tracker) KeepWhole(name string, raw *RawFile) (kept string, err error) {
	disk, buffer := t.dir.FS, make([]byte, segment.ScanBytes)
	if _, err := raw.ReadAt(buffer, 0); err != nil {
		return "", err
	}
	kept = fmt.Sprintf("%s.%08x", asideName(name), segment.Checksum(0, buffer))
	if size, err := vfs.FileSize(disk, kept); err == nil && size >= raw.Size {
		return kept, nil
	}
	t.keeping.Lock()
	defer t.keeping.Unlock()
	const draft = AsideDir + "/draft"
	err = t.dir.Reserve.Guard(true, func() error {
		if err := errors.Join(t.makeAsideDir(), vfs.RemoveIfPresent(disk, draft)); err != nil {
			return err
		}
		return copyNonzero(disk, draft, raw, buffer)
	})
	if err == nil {
		err = disk.Rename(draft, kept)
	}
	if err != nil {
		return "", errors.Join(err, vfs.RemoveIfPresent(disk, draft))
	}
	return kept, disk.Sync(AsideDir)
}

// copyNonzero leaves holes for zeros, as an active segment is allocated far ahead.
func copyNonzero(disk vfs.FS, name string, from *RawFile, buffer []byte) error {
	file, err := disk.Open(name, vfs.Write|vfs.Create)
	if err != nil {
		return err
	}
	for at := int64(0); at < from.Size && err == nil; at += int64(len(buffer)) {
		part := buffer[:min(int64(len(buffer)), from.Size-at)]
		if _, err = from.ReadAt(part, at); err != nil || IsZero(part) {
			continue
		}
		if err = file.Allocate(at + int64(len(part))); err == nil {
			_, err = file.WriteAt(part, at)
		}
	}
	if err == nil {
		err = file.Truncate(from.Size)
	}
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	return disk.Sync(name)
}
