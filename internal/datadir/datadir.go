// Package datadir opens and locks a data directory, and refuses one that is not safe to use.
//
// [Open] is for a broker or fsck. It refuses a directory that holds another program's files, before it writes anything
// there, and one in which a restore did not finish. [OpenEmpty] is for a restore, and refuses a broker's data. A marker
// file exists from BeginRestore to EndRestore, so a power cut cannot leave half a restore that looks complete.
//
// [Volatile] detects a volume, such as tmpfs, that would lose acknowledged records at a restart.
package datadir

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"skerry/internal/base/disk/osdisk"
	"skerry/internal/base/disk/vfs"
	"skerry/internal/config"
	"skerry/storage"
)

// restoringFile is in a data directory from the start of a restore until it is complete.
const restoringFile = "restoring"

// Opening a directory leaves lockFile in it, and a crash in vfs.Publish may leave draftFile.
const lockFile, draftFile = "lock", "draft"

// A Dir is a data directory that this process has locked.
type Dir struct {
	*osdisk.Disk
	path string
	// Volatile is the result of the function Volatile for this directory, once NoteVolatile has run.
	Volatile string
}

// Open opens a broker's data directory, and creates it if it is missing.
func Open(cfg *config.Config, log *slog.Logger) (*Dir, error) {
	return open(cfg, log, func(_ *Dir, names []string) error {
		if slices.Contains(names, restoringFile) {
			return errors.New("a restore into it did not finish: run `skerry restore` again")
		}
		return nil
	})
}

// CheckContents refuses a path that is no directory, or that holds another program's files. It only reads, and passes
// a directory that is missing or that this user may not read.
func CheckContents(cfg *config.Config) error {
	_, err := os.ReadDir(cfg.DataDir)
	if errors.Is(err, os.ErrNotExist) || errors.Is(err, os.ErrPermission) {
		return nil
	}
	return (&Dir{path: cfg.DataDir}).WrapError(cmp.Or(err, refuseForeign(cfg)))
}

// HasData reports whether a broker has used the data directory.
func HasData(cfg *config.Config) bool { return storage.LeastBudgetOf(cfg.DataDir) > 0 }

// OpenEmpty removes what an unfinished restore has left, and refuses a broker's data.
func OpenEmpty(cfg *config.Config, log *slog.Logger) (*Dir, error) {
	return open(cfg, log, (*Dir).clear)
}

func open(cfg *config.Config, log *slog.Logger, checkContents func(d *Dir, names []string) error) (*Dir, error) {
	if err := refuseForeign(cfg); err != nil {
		return nil, (&Dir{path: cfg.DataDir}).WrapError(err)
	}
	disk, err := osdisk.Open(cfg.DataDir, cfg.IO, log)
	if err != nil {
		return nil, err
	}
	d := &Dir{Disk: disk, path: cfg.DataDir}
	names, err := d.List(".")
	if err == nil {
		err = checkContents(d, names)
	}
	if err != nil {
		return nil, errors.Join(d.WrapError(err), d.Close())
	}
	return d, nil
}

func (d *Dir) clear(names []string) error {
	unfinished := slices.Contains(names, restoringFile)
	for _, name := range names {
		switch {
		case !slices.Contains(storage.TopLevelNames(), name):
		case !unfinished:
			return fmt.Errorf("it is not empty (it holds %s), and a restore overwrites nothing: "+
				"move it aside, or choose another with --data-dir", name)
		default:
			if err := os.RemoveAll(filepath.Join(d.path, name)); err != nil {
				return err
			}
		}
	}
	return d.Sync(".")
}

// BeginRestore marks the directory as incomplete, so that Open refuses it until EndRestore. The marker holds the boot
// number with which the restore claimed the bucket's prefix.
func (d *Dir) BeginRestore(boot int32) error {
	return d.WrapError(vfs.Publish(d.Disk, restoringFile, fmt.Append(nil, boot)))
}

// UnfinishedRestore returns the boot that BeginRestore was last given, or 0 if none is known.
func (d *Dir) UnfinishedRestore() int32 {
	text, _ := vfs.ReadFile(d.Disk, restoringFile)
	boot, _ := strconv.ParseInt(string(text), 10, 32)
	return int32(boot)
}

// EndRestore declares the directory complete.
func (d *Dir) EndRestore() error {
	return d.WrapError(errors.Join(d.Remove(restoringFile), d.Sync(".")))
}

// WrapError adds the directory's path to an error. It returns nil for nil.
func (d *Dir) WrapError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("data directory %s: %w", d.path, err)
}
