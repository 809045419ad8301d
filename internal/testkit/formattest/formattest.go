// Package formattest holds the fixtures that released versions have written, which every later one must read.
//
// A fixture is a folder in testdata. Its archives are data directories and buckets, and its text
// files list what a broker served from them. docs/internals/formats.md says when and how to add one.
package formattest

import (
	"bytes"
	"embed"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"skerry/protocol"
)

// The archives of a fixture.
const (
	Site           = "site"            // a box's data directory after a power cut
	Bucket         = "bucket"          // its bucket at that moment; the listing is of a restore
	Upstream       = "upstream"        // the broker that it forwards to, stopped cleanly
	Office         = "office"          // a read-only broker on the bucket, after a power cut
	Restored       = "restored"        // a restore from the bucket, without its last checkpoint
	RestoredBucket = "restored-bucket" // the bucket after that restore
)

//go:embed testdata
var testdata embed.FS

// A Fixture is what one version wrote.
type Fixture struct {
	Name  string
	files fs.FS
}

// All returns the fixtures that are checked in.
func All(t testing.TB) (all []Fixture) {
	folders, err := testdata.ReadDir("testdata")
	must(t, err)
	for _, folder := range folders {
		files, err := fs.Sub(testdata, path.Join("testdata", folder.Name()))
		must(t, err)
		all = append(all, Fixture{folder.Name(), files})
	}
	return all
}

// At returns the fixture in a folder.
func At(dir string) Fixture { return Fixture{filepath.Base(dir), os.DirFS(dir)} }

// Listing returns what the version that wrote an archive served from it.
func (f Fixture) Listing(t testing.TB, archive string) string {
	text, err := fs.ReadFile(f.files, archive+listingSuffix)
	must(t, err)
	return string(text)
}

// SaveListing adds a listing to the fixture in a folder.
func SaveListing(t testing.TB, dir, archive, text string) {
	must(t, os.WriteFile(filepath.Join(dir, archive+listingSuffix), []byte(text), 0o644))
}

// ExpectKeys fails unless each prefix begins a record's key in the broker's own logs.
// A package with records of its own gives it one for each kind, so that a new kind needs a new fixture.
func ExpectKeys(t testing.TB, prefixes ...string) {
	t.Helper()
	var keys []string
	for _, f := range All(t) {
		f.Walk(t, Restored, func(name string, data []byte) { // a restore fetches those logs whole, and no others
			if path.Ext(name) == ".log" {
				keys = appendKeys(t, keys, data)
			}
		})
	}
	for _, prefix := range prefixes {
		if !slices.ContainsFunc(keys, func(key string) bool { return strings.HasPrefix(key, prefix) }) {
			Lacks(t, "a record whose key begins with %q", prefix)
		}
	}
}

func appendKeys(t testing.TB, keys []string, segment protocol.Batch) []string {
	for ; len(bytes.TrimLeft(segment, "\x00")) > 0; segment = segment[segment.Size():] { // space is allocated ahead
		if batch := segment[:segment.Size()]; !batch.IsControl() {
			must(t, batch.Records(func(r protocol.Record) bool {
				keys = append(keys, string(r.Key))
				return true
			}))
		}
	}
	return keys
}

// Lacks fails a test that has found a kind of stored thing in no fixture.
func Lacks(t testing.TB, format string, args ...any) {
	t.Helper()
	t.Errorf("no fixture holds "+format+`: see "Changing a format" in docs/internals/formats.md`, args...)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
