package service

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// stateDirectory is where the service's unit lets it write, or "" if this process is not in the unit.
func stateDirectory() string { return os.Getenv("STATE_DIRECTORY") }

func isWithin(path, dir string) bool { return strings.HasPrefix(path+"/", dir+"/") }

// ExplainHidden adds the cause to an error about a file that the unit hides, whatever its mode.
func ExplainHidden(err error) error {
	failed, ok := errors.AsType[*fs.PathError](err)
	if ok && stateDirectory() != "" && (isWithin(failed.Path, "/home") || isWithin(failed.Path, "/root")) {
		return fmt.Errorf("%w\nthe service cannot see /home or /root; put keys in /etc/skerry, and data in %s",
			err, stateDirectory())
	}
	return err
}

// SandboxForbidsWrite reports whether the unit keeps this process from writing to a directory, which would look like a
// failed disk.
func SandboxForbidsWrite(dir string) bool {
	if stateDirectory() == "" || isWithin(dir, stateDirectory()) {
		return false
	}
	var volume unix.Statfs_t
	err := unix.Statfs(dir, &volume)
	for errors.Is(err, unix.ENOENT) && dir != filepath.Dir(dir) {
		dir = filepath.Dir(dir)
		err = unix.Statfs(dir, &volume)
	}
	return err == nil && volume.Flags&unix.ST_RDONLY != 0
}
