package formattest

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
)

const archiveSuffix, listingSuffix = ".tar.zst", ".txt"

// Files are contents by path. A directory's path ends with a slash.
type Files map[string][]byte

// Snapshot reads a directory until two readings agree, and so returns what it held at one moment.
func Snapshot(dir string) (Files, error) {
	var last Files
	for {
		files, err := read(os.DirFS(dir))
		if err == nil && last != nil && maps.EqualFunc(files, last, bytes.Equal) {
			return files, nil
		}
		last = files
		if err != nil && (len(files) == 0 || !errors.Is(err, fs.ErrNotExist)) {
			return nil, err
		}
	}
}

func read(dir fs.FS) (Files, error) {
	files := Files{}
	return files, fs.WalkDir(dir, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || name == ".":
		case entry.IsDir():
			files[name+"/"] = nil
		default:
			files[name], err = fs.ReadFile(dir, name)
		}
		return err
	})
}

// Save adds an archive to the fixture in a folder. It has no times and no owners.
func Save(t testing.TB, dir, archive string, files Files) {
	var packed bytes.Buffer
	compressor, err := zstd.NewWriter(&packed, zstd.WithEncoderLevel(zstd.SpeedBestCompression))
	must(t, err)
	w := tar.NewWriter(compressor)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		must(t, w.WriteHeader(&tar.Header{Name: name, Size: int64(len(files[name])), Mode: 0o700}))
		_, err := w.Write(files[name])
		must(t, err)
	}
	must(t, errors.Join(w.Close(), compressor.Close()))
	must(t, os.WriteFile(filepath.Join(dir, archive+archiveSuffix), packed.Bytes(), 0o644))
}

// Walk visits the files of an archive in order. Their contents are valid only during the visit.
func (f Fixture) Walk(t testing.TB, archive string, visit func(name string, data []byte)) {
	packed, err := f.files.Open(archive + archiveSuffix)
	must(t, err)
	defer packed.Close()
	decompressor, err := zstd.NewReader(packed, zstd.WithDecoderConcurrency(1))
	must(t, err)
	defer decompressor.Close()
	var data bytes.Buffer
	for r := tar.NewReader(decompressor); ; data.Reset() {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			return
		}
		must(t, err)
		_, err = data.ReadFrom(r)
		must(t, err)
		visit(header.Name, data.Bytes())
	}
}

// Unpack returns a directory with a copy of an archive.
func (f Fixture) Unpack(t testing.TB, archive string) string {
	dir := t.TempDir()
	f.Walk(t, archive, func(name string, data []byte) { must(t, write(dir, name, data)) })
	return dir
}

// Unpack returns a directory with the files.
func (files Files) Unpack(t testing.TB) string {
	dir := t.TempDir()
	for _, name := range slices.Sorted(maps.Keys(files)) {
		must(t, write(dir, name, files[name]))
	}
	return dir
}

// write leaves holes for zeros, which are most of a data directory.
func write(dir, name string, data []byte) error {
	path := filepath.Join(dir, name)
	if strings.HasSuffix(name, "/") {
		return os.Mkdir(path, 0o700)
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	zeros := make([]byte, 4096)
	for at := 0; at < len(data) && err == nil; at += len(zeros) {
		if block := data[at:min(at+len(zeros), len(data))]; !bytes.HasPrefix(zeros, block) {
			_, err = file.WriteAt(block, int64(at))
		}
	}
	return errors.Join(err, file.Truncate(int64(len(data))), file.Close())
}
