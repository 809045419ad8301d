package config

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
)

// ExposedFiles lists the files with passwords, their hashes or keys that every user of the box can read.
func (c *Config) ExposedFiles() []string {
	pems, paths, credentials := c.secrets()
	paths = append(paths, credentials)
	for _, files := range pems {
		paths = append(paths, cmp.Or(files.Key, files.Cert)) // A certificate's file may hold its key.
	}
	if slices.ContainsFunc(c.Users, func(u User) bool { return len(u.Credentials) > 0 }) {
		paths = append(paths, c.Source)
	}
	slices.Sort(paths)
	return slices.DeleteFunc(slices.Compact(paths), func(path string) bool {
		return path == "" || !othersCanRead(path)
	})
}

func othersCanRead(path string) bool {
	const read, enter = 0o004, 0o001
	path, err := filepath.Abs(path)
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	if err != nil || !hasMode(path, read) {
		return false
	}
	for dir := filepath.Dir(path); hasMode(dir, enter); dir = filepath.Dir(dir) {
		if dir == filepath.Dir(dir) {
			return true
		}
	}
	return false
}

func hasMode(path string, bits os.FileMode) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode()&bits != 0
}
