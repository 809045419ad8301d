package vfs

import (
	"errors"
	"io/fs"
	"path"
	"syscall"
)

// ReadFile returns the contents of a file.
func ReadFile(disk FS, name string) ([]byte, error) {
	file, err := disk.Open(name, 0)
	if err != nil {
		return nil, err
	}
	size, err := file.Size()
	data := make([]byte, size)
	if size > 0 {
		_, err = file.ReadAt(data, 0)
	}
	return data, errors.Join(err, file.Close())
}

// FileSize returns the size of a file that need not be open.
func FileSize(disk FS, name string) (int64, error) {
	file, err := disk.Open(name, 0)
	if err != nil {
		return 0, err
	}
	size, err := file.Size()
	return size, errors.Join(err, file.Close())
}

// Publish durably gives a file its contents: after a power cut they are whole or absent.
// It finds a full disk before it writes, so that error may be retried.
func Publish(disk FS, name string, data []byte) error {
	dir := path.Dir(name)
	draft := path.Join(dir, "draft")
	if err := RemoveIfPresent(disk, draft); err != nil {
		return err
	}
	file, err := disk.Open(draft, Write|Create)
	if err != nil {
		return err
	}
	if err = file.Allocate(int64(len(data))); err == nil {
		_, err = file.WriteAt(data, 0)
	}
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	if err := disk.Sync(draft); err != nil {
		return err
	}
	if err := disk.Rename(draft, name); err != nil {
		return err
	}
	return disk.Sync(dir)
}

// RemoveIfPresent removes a file or an empty directory that may already be gone.
func RemoveIfPresent(disk FS, name string) error {
	if err := disk.Remove(name); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// OutOfDescriptors reports whether a file could not even be opened. Unlike a failed write or sync, that may be retried.
func OutOfDescriptors(err error) bool {
	return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE)
}

// DiskFull reports whether the volume, or a quota on it, has run out.
func DiskFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}
