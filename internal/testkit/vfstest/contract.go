package vfstest

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"syscall"
	"testing"
	"unsafe"

	"skerry/internal/base/disk/vfs"
)

// Contract tests what package vfs promises, each part on a new disk.
func Contract(t *testing.T, open func(*testing.T) vfs.FS) {
	for name, test := range map[string]func(subject){
		"open":                testOpen,
		"directories":         testDirectories,
		"rename":              testRename,
		"foreign names":       testForeignNames,
		"removed file":        testRemovedFile,
		"closed file":         testClosedFile,
		"sizes":               testSizes,
		"space":               testSpace,
		"sync":                testSync,
		"page cache":          testPageCache,
		"end of file":         testEndOfFile,
		"many buffers":        testManyBuffers,
		"ragged buffers":      testRaggedBuffers,
		"refused transfers":   testRefusedTransfers,
		"many operations":     testManyOperations,
		"done outside submit": testDoneOutsideSubmit,
		"close waits":         testCloseWaits,
		"exiting threads":     testExitingThreads,
		"stats":               testStats,
	} {
		t.Run(name, func(t *testing.T) {
			disk := open(t)
			test(subject{t, disk, disk.BlockSize()})
		})
	}
}

// Aligned returns zeroed heap memory that suits the disk's direct I/O.
func Aligned(disk vfs.FS, length int) []byte {
	block := disk.BlockSize()
	memory := make([]byte, length+block)
	skip := int(-uintptr(unsafe.Pointer(&memory[0])) % uintptr(block))
	return memory[skip : skip+length : skip+length]
}

// subject is a test and the disk that it examines.
type subject struct {
	*testing.T
	disk  vfs.FS
	block int
}

const directWrite = vfs.Write | vfs.Create | vfs.Direct

func (s subject) open(name string, mode vfs.Mode) vfs.File {
	s.Helper()
	f, err := s.disk.Open(name, mode)
	check(s, err)
	s.Cleanup(func() { f.Close() })
	return f
}

func (s subject) create(name string, data []byte) vfs.File {
	s.Helper()
	f := s.open(name, vfs.Write|vfs.Create)
	check(s, errorOf(f.WriteAt(data, 0)))
	return f
}

func (s subject) randomBlocks(count int) []byte {
	data := Aligned(s.disk, count*s.block)
	rand.Read(data)
	return data
}

func (s subject) wantError(got, want error) {
	s.Helper()
	if !errors.Is(got, want) {
		s.Errorf("got error %v, want %v", got, want)
	}
}

func (s subject) wantContent(name string, want []byte) {
	s.Helper()
	f := s.open(name, 0)
	size, err := f.Size()
	check(s, err)
	got := make([]byte, size)
	check(s, errorOf(f.ReadAt(got, 0)))
	if !bytes.Equal(got, want) {
		s.Errorf("%s has %d bytes, %.20q, want %d bytes, %.20q", name, len(got), got, len(want), want)
	}
}

func (s subject) wantList(dir string, want ...string) {
	s.Helper()
	got, err := s.disk.List(dir)
	if err != nil || !slices.Equal(got, want) {
		s.Errorf("%s holds %q (%v), want %q", dir, got, err, want)
	}
}

func errorOf[T any](_ T, err error) error { return err }

func testOpen(s subject) {
	s.wantError(errorOf(s.disk.Open("f", vfs.Write)), fs.ErrNotExist)
	s.wantError(errorOf(s.disk.Open("missing/f", vfs.Write|vfs.Create)), fs.ErrNotExist)
	s.create("f", []byte("kept"))
	s.open("f", vfs.Write|vfs.Create)
	s.wantError(errorOf(s.open("f", 0).WriteAt([]byte("x"), 0)), syscall.EBADF)
	s.wantContent("f", []byte("kept"))
}

func testDirectories(s subject) {
	s.wantList(".")
	check(s, s.disk.Mkdir("d"))
	for _, name := range []string{"d/b", "d/lock", "d/a"} {
		s.create(name, nil)
	}
	check(s, s.disk.Mkdir("d"))
	s.wantList(".", "d")
	s.wantList("d", "a", "b", "lock")
	s.wantError(s.disk.Mkdir("d/a"), fs.ErrExist)
	s.wantError(s.disk.Mkdir("missing/d"), fs.ErrNotExist)
	s.wantError(errorOf(s.disk.List("missing")), fs.ErrNotExist)
	s.wantError(errorOf(s.disk.List("d/a")), syscall.ENOTDIR)
	s.wantError(errorOf(s.disk.Open("d", vfs.Write)), syscall.EISDIR)
	s.wantError(s.disk.Remove("d"), syscall.ENOTEMPTY)
	for _, name := range []string{"d/a", "d/b", "d/lock", "d"} {
		check(s, s.disk.Remove(name))
	}
	s.wantError(s.disk.Remove("d"), fs.ErrNotExist)
	s.wantList(".")
}

func testRename(s subject) {
	check(s, s.disk.Mkdir("d"))
	s.create("d/f", []byte("old"))
	s.create("next", []byte("new"))
	s.wantError(s.disk.Rename("next", "d"), syscall.EISDIR)
	check(s, s.disk.Rename("next", "d/f"))
	s.wantError(s.disk.Rename("next", "d/f"), fs.ErrNotExist)
	s.wantError(s.disk.Rename("d", "d/inside"), syscall.EINVAL)
	check(s, s.disk.Rename("d", "e"))
	s.wantList(".", "e")
	s.wantContent("e/f", []byte("new"))
}

func testForeignNames(s subject) {
	s.create("f", nil)
	for _, name := range []string{"", "../x", "d/../../x", s.TempDir() + "/x"} {
		s.wantError(errorOf(s.disk.Open(name, vfs.Write|vfs.Create)), fs.ErrInvalid)
		s.wantError(errorOf(s.disk.List(name)), fs.ErrInvalid)
		s.wantError(s.disk.Mkdir(name), fs.ErrInvalid)
		s.wantError(s.disk.Remove(name), fs.ErrInvalid)
		s.wantError(s.disk.Rename("f", name), fs.ErrInvalid)
		s.wantError(s.disk.Rename(name, "f"), fs.ErrInvalid)
		s.wantError(s.disk.Sync(name), fs.ErrInvalid)
	}
}

func testRemovedFile(s subject) {
	f := s.create("f", []byte("old"))
	check(s, s.disk.Remove("f"))
	s.create("f", []byte("new"))
	got := make([]byte, 3)
	if _, err := f.ReadAt(got, 0); err != nil || string(got) != "old" {
		s.Errorf("read %q, %v", got, err)
	}
}

func testClosedFile(s subject) {
	f := s.create("f", nil)
	check(s, f.Close())
	s.create("heir", nil) // takes over the descriptor's number
	s.wantError(errorOf(f.WriteAt([]byte("x"), 0)), fs.ErrClosed)
	s.wantError(s.do(vfs.OpWrite, f, 0, []byte("x")), fs.ErrClosed)
	s.wantError(f.Truncate(1), fs.ErrClosed)
	s.wantError(f.Close(), fs.ErrClosed)
	s.wantContent("heir", nil)
}

func testSizes(s subject) {
	s.create("f", []byte("abcdef"))
	f := s.open("f", directWrite)
	check(s, f.Allocate(0))
	check(s, f.Allocate(2))
	s.wantContent("f", []byte("abcdef"))
	check(s, f.Truncate(3))
	for _, size := range []int{10, s.block, 3<<20 + 1} {
		check(s, f.Allocate(int64(size)))
		s.wantContent("f", append([]byte("abc"), make([]byte, size-3)...))
	}
	check(s, f.Truncate(1))
	check(s, f.Truncate(4))
	s.wantContent("f", []byte("a\x00\x00\x00"))
}

func testSpace(s subject) {
	total, free, err := s.disk.Space()
	if err != nil || free <= 0 || free > total {
		s.Fatalf("%d of %d bytes are free, %v", free, total, err)
	}
	s.wantError(s.create("f", []byte("kept")).Allocate(total+1<<20), syscall.ENOSPC)
	s.wantContent("f", []byte("kept"))
}

func testSync(s subject) {
	check(s, s.disk.Sync())
	names := []string{"."}
	for i := range 40 {
		names = append(names, fmt.Sprint(i))
		check(s, s.create(fmt.Sprint(i), []byte("x")).Close())
	}
	for _, count := range []int{1, 3, len(names)} {
		before := s.disk.Stats().Syncs
		check(s, s.disk.Sync(names[:count]...))
		if syncs := s.disk.Stats().Syncs - before; syncs < 1 || syncs > uint64(count) {
			s.Errorf("%d syncs for %d names", syncs, count)
		}
		s.wantError(s.disk.Sync(append(names[:count:count], "missing")...), fs.ErrNotExist)
	}
}

func testPageCache(s subject) {
	const chunk = 64 << 10 // whole pages on any machine
	f := s.create("f", make([]byte, 4*chunk))
	check(s, s.disk.Sync("f"))
	f.Evict(0, 0)
	if !f.Resident(1, 4*chunk-1) || f.Resident(0, 64*chunk) {
		s.Fatal("what was just written, and no more, should be resident")
	}
	if fd, ok := f.Descriptor(); ok && inMemory(fd) {
		s.Skip("tmpfs cannot evict")
	}
	f.Evict(0, 4*chunk)
	if f.Resident(0, 1) || !f.Resident(0, 0) {
		s.Error("only an empty range should be resident after Evict")
	}
	reader := s.open("f", 0)
	check(s, s.do(vfs.OpRead, reader, 0, make([]byte, chunk)))
	if !reader.Resident(0, chunk) || reader.Resident(chunk-1, 2) {
		s.Error("what was just read, and no more, should be resident")
	}
}

func inMemory(fd int) bool {
	const tmpfsMagic = 0x01021994
	var volume syscall.Statfs_t
	return syscall.Fstatfs(fd, &volume) == nil && volume.Type == tmpfsMagic
}

func testEndOfFile(s subject) {
	data := s.randomBlocks(2)[:s.block+100]
	s.create("f", data)
	for _, mode := range []vfs.Mode{0, vfs.Direct} {
		f, got := s.open("f", mode), Aligned(s.disk, 3*s.block)
		if n, err := f.ReadAt(got, 0); !errors.Is(err, io.EOF) || !bytes.Equal(got[:n], data) {
			s.Errorf("mode %d: read %d bytes, %v", mode, n, err)
		}
		check(s, s.do(vfs.OpRead, f, 0, got[:s.block]))
		s.wantError(s.do(vfs.OpRead, f, 0, got), io.ErrUnexpectedEOF)
		s.wantError(s.do(vfs.OpRead, f, int64(2*s.block), got), io.ErrUnexpectedEOF)
	}
}
