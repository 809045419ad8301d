package osdisk_test

import (
	"bytes"
	"errors"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"skerry/internal/base/disk/osdisk"
	"skerry/internal/base/disk/vfs"
	"skerry/internal/testkit/vfstest"
)

const childVariable = "SKERRY_OSDISK_CHILD"

// inChild runs the rest of a test in a process of its own, for changes that a
// process cannot take back.
func inChild(t *testing.T, attributes *syscall.SysProcAttr, test func()) {
	if os.Getenv(childVariable) == t.Name() {
		test()
		return
	}
	pattern := "^" + strings.ReplaceAll(t.Name(), "/", "$/^") + "$"
	child := exec.Command(os.Args[0], "-test.v", "-test.run", pattern)
	child.Env, child.SysProcAttr = append(os.Environ(), childVariable+"="+t.Name()), attributes
	output, err := child.CombinedOutput()
	switch {
	case child.Process == nil && attributes != nil:
		vfstest.Lacking(t, "no user namespaces:", err)
	case err == nil && bytes.Contains(output, []byte("--- SKIP: "+t.Name()+" ")):
		t.Skipf("%s", output)
	case err != nil || !bytes.Contains(output, []byte("--- PASS: "+t.Name()+" ")):
		t.Fatalf("%v\n%s", err, output)
	}
}

// refusal is a seccomp rule that fails a system call: always or, given flags,
// when the third argument has one of them.
type refusal struct {
	call  uint32
	errno unix.Errno
	flags uint32
}

func (r refusal) impose(t *testing.T) {
	const (
		load                      = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS
		callNumber, thirdArgument = 0, 32 // offsets in struct seccomp_data
	)
	hasFlags := unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JSET, K: r.flags}
	if r.flags != 0 {
		hasFlags.Jf = 1
	}
	filter := []unix.SockFilter{
		{Code: load, K: callNumber},
		{Code: unix.BPF_JMP | unix.BPF_JEQ, K: r.call, Jf: 3},
		{Code: load, K: thirdArgument},
		hasFlags,
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(r.errno)},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	runtime.LockOSThread() // the first call affects only its thread, the second all
	defer runtime.UnlockOSThread()
	check(t, unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
	_, _, errno := unix.Syscall(unix.SYS_SECCOMP,
		unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		t.Fatal("seccomp:", errno)
	}
}

var noDirect = refusal{unix.SYS_OPENAT, unix.EINVAL, unix.O_DIRECT}

var noPwritev2 = refusal{call: unix.SYS_PWRITEV2, errno: unix.ENOSYS}

func TestWithoutPwritev2ADurableWriteStillNeedsItsSync(t *testing.T) {
	inChild(t, nil, func() {
		disk := vfstest.OpenDisk(t, t.TempDir(), "syscall")
		file := create(t, disk, "f", vfs.Direct)
		noPwritev2.impose(t)
		refusal{call: unix.SYS_FDATASYNC, errno: unix.EIO}.impose(t)
		check(t, writeBlock(disk, vfs.OpWrite, file))
		wantText(t, writeBlock(disk, vfs.OpWriteDurable, file), "input/output error")
	})
}

func TestFallback(t *testing.T) {
	for name, test := range map[string]struct {
		refusal    refusal
		cause, fix string
	}{
		"container":  {refusal{call: unix.SYS_IO_URING_SETUP, errno: unix.EPERM}, "not permitted", "seccomp"},
		"old kernel": {refusal{call: unix.SYS_IO_URING_SETUP, errno: unix.ENOSYS}, "not implemented", "Linux 5.10"},
		"memlock":    {refusal{call: unix.SYS_IO_URING_SETUP, errno: unix.ENOMEM}, "memory", "LimitMEMLOCK"},
		"only setup": {refusal{call: unix.SYS_IO_URING_ENTER, errno: unix.EPERM}, "io_uring_enter", "seccomp"},
		"no direct":  {noDirect, "O_DIRECT", "ext4"},
	} {
		t.Run(name, func(t *testing.T) {
			inChild(t, nil, func() {
				dir := t.TempDir()
				check(t, vfstest.OpenDisk(t, dir, "io_uring").Close())
				test.refusal.impose(t)
				_, err := osdisk.Open(dir, "io_uring", quiet)
				wantText(t, err, test.cause, test.fix, `storage.io = "auto"`)

				var log strings.Builder
				disk, err := osdisk.Open(dir, "auto", slog.New(slog.NewTextHandler(&log, nil)))
				check(t, err)
				defer disk.Close()
				check(t, writeBlock(disk, vfs.OpWriteDurable, create(t, disk, "f", vfs.Direct)))
				wantText(t, log.String(), test.cause, test.fix)
				if disk.Backend() != "syscall" || strings.Count(log.String(), "\n") != 1 {
					t.Errorf("back end %s, log:\n%s", disk.Backend(), &log)
				}
			})
		})
	}
}

func TestContractOnLesserSystems(t *testing.T) {
	for name, refusals := range map[string][]refusal{
		"buffered":    {noDirect},
		"no pwritev2": {noPwritev2},
		"no fallocate, cachestat or statx": {
			{call: unix.SYS_FALLOCATE, errno: unix.EOPNOTSUPP},
			{call: unix.SYS_CACHESTAT, errno: unix.ENOSYS},
			{call: unix.SYS_STATX, errno: unix.ENOSYS},
		},
	} {
		t.Run(name, func(t *testing.T) {
			inChild(t, nil, func() {
				for _, r := range refusals {
					r.impose(t)
				}
				vfstest.Contract(t, func(t *testing.T) vfs.FS { return vfstest.OpenDisk(t, t.TempDir(), "syscall") })
			})
		})
	}
}

func TestFailedSyncIsReported(t *testing.T) {
	inChild(t, nil, func() {
		disk := vfstest.OpenDisk(t, t.TempDir(), "syscall")
		create(t, disk, "f", 0)
		refusal{call: unix.SYS_FDATASYNC, errno: unix.EIO}.impose(t)
		for _, count := range []int{1, 2, 40} {
			if err := disk.Sync(slices.Repeat([]string{"f"}, count)...); !errors.Is(err, unix.EIO) {
				t.Errorf("%d names: %v", count, err)
			}
		}
	})
}

// The volume is a small tmpfs that only the child can see.
func TestFullAndReadOnlyVolume(t *testing.T) {
	inChild(t, &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}, func() {
		volume := t.TempDir()
		if err := unix.Mount("tmpfs", volume, "tmpfs", 0, "size=64k,nr_inodes=5"); err != nil {
			vfstest.Lacking(t, "cannot mount:", err)
		}
		t.Cleanup(func() { check(t, unix.Unmount(volume, unix.MNT_DETACH)) })
		used, empty := filepath.Join(volume, "used"), filepath.Join(volume, "empty")
		check(t, os.Mkdir(empty, 0o700))
		disk := vfstest.OpenDisk(t, used, "syscall")
		f := create(t, disk, "f", 0)
		check(t, errors.Join(f.Allocate(64<<10), f.Close(), disk.Close()))

		wantReadable(t, used, empty, unix.ENOSPC)
		check(t, unix.Mount("", volume, "", unix.MS_REMOUNT|unix.MS_BIND|unix.MS_RDONLY, ""))
		wantReadable(t, used, empty, unix.EROFS)
	})
}

// wantReadable opens a directory that has a lock file, and one that cannot get any.
func wantReadable(t *testing.T, used, empty string, cause unix.Errno) {
	t.Helper()
	for _, dir := range []string{used, empty} {
		disk, err := osdisk.Open(dir, "auto", quiet)
		check(t, err)
		if _, err := disk.Open("new", vfs.Write|vfs.Create); !errors.Is(err, cause) {
			t.Errorf("creating a file: %v, want %v", err, cause)
		}
		_, err = osdisk.Open(dir, "auto", quiet)
		wantText(t, err, "another broker")
		if dir == used {
			f, err := disk.Open("f", 0)
			check(t, err)
			check(t, errors.Join(vfs.Do(disk, &vfs.Op{File: f, Buffers: [][]byte{make([]byte, 1)}}), f.Close()))
		}
		check(t, disk.Close())
	}
}
