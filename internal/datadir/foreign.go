package datadir

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"skerry/internal/config"
	"skerry/storage"
)

// setupExtensions are the extensions of configuration, certificate and key files, which a new data directory may hold
// even if the broker does not read them.
var setupExtensions = []string{".toml", ".env", ".password", ".pem", ".crt", ".cer", ".key", ".csr", ".srl"}

// refuseForeign fails if no broker has used the directory and it holds anything but setup files. A refused directory
// must stay unchanged, so this runs before the lock file is created.
func refuseForeign(cfg *config.Config) error {
	entries, _ := os.ReadDir(cfg.DataDir) // opening the directory makes it, or says what is wrong with it
	has := func(name string) bool {
		return slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == name })
	}
	if has("skerry.json") || has("skerry.json.copy") || has(restoringFile) {
		return nil
	}
	if has(lockFile) {
		// The lock file shows that a first start was interrupted. Without it, a name such as "logs" could belong to any
		// program.
		own := append(storage.TopLevelNames(), lockFile, draftFile)
		entries = slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return slices.Contains(own, e.Name()) })
	}
	path := setupOf(cfg).firstForeign(cfg.DataDir, entries)
	if path == "" {
		return nil
	}
	name, _ := filepath.Rel(cfg.DataDir, path)
	return fmt.Errorf("it holds another program's files, such as %q, and has not been changed: "+
		"name an empty or new directory in data_dir or with --data-dir", name)
}

// setup is the files that this process was started with: its program, its output, and what its configuration names.
type setup []fs.FileInfo

func setupOf(cfg *config.Config) (files setup) {
	for _, path := range append(cfg.Files(), "/proc/self/exe", "/proc/self/fd/1", "/proc/self/fd/2") {
		if info, err := os.Stat(path); err == nil {
			files = append(files, info)
		}
	}
	return files
}

// firstForeign returns the path of a file in or under dir that is not part of the setup, or "".
func (s setup) firstForeign(dir string, entries []fs.DirEntry) string {
	for _, entry := range entries {
		name, path := entry.Name(), filepath.Join(dir, entry.Name())
		switch {
		case name == "lost+found" || strings.HasPrefix(name, "."): // filesystems and home directories come with these
		case entry.IsDir():
			inner, err := os.ReadDir(path)
			if err != nil {
				return path
			}
			if found := s.firstForeign(path, inner); found != "" {
				return found
			}
		case !s.includes(path):
			return path
		}
	}
	return ""
}

func (s setup) includes(path string) bool {
	name := filepath.Base(path)
	if strings.HasPrefix(name, "skerry") || strings.HasPrefix(name, "broker.toml") ||
		slices.Contains(setupExtensions, filepath.Ext(name)) {
		return true
	}
	info, err := os.Stat(path)
	return err == nil && slices.ContainsFunc(s, func(known fs.FileInfo) bool { return os.SameFile(known, info) })
}
