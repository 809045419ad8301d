package osdisk

import (
	"errors"
	"fmt"
	"log/slog"

	"golang.org/x/sys/unix"
)

// The values of storage.io.
const (
	auto        = "auto"
	ioUring     = "io_uring"
	systemCalls = "syscall"
)

const directFix = "put the data directory on a filesystem with direct I/O, such as ext4 or XFS"

// startBackend starts the wanted back end. For "auto", it falls back to system calls if io_uring is refused.
func (d *Disk) startBackend(wanted string, log *slog.Logger) error {
	refusal, fix := d.probeDirect(), directFix
	if refusal == nil && wanted != systemCalls {
		if refusal = startRing(&d.scheduler, &d.lock); refusal == nil {
			d.backend = ioUring
			return nil
		}
		fix = ringFix(refusal)
	}
	if wanted == ioUring {
		return fmt.Errorf("storage.io is %q, but %w: %s, or set storage.io = %q", ioUring, refusal, fix, auto)
	}
	if refusal != nil && log != nil {
		log.Warn("using plain system calls for the disk, which is as safe but slower",
			"cause", refusal.Error(), "fix", fix, "direct_io", d.direct)
	}
	startWorkers(&d.scheduler)
	d.backend = systemCalls
	return nil
}

func ringFix(refusal error) string {
	switch {
	case errors.Is(refusal, unix.ENOSYS):
		return "use Linux 5.10 or later with io_uring built in, and allow it in the container's seccomp profile"
	case errors.Is(refusal, unix.ENOMEM):
		return "raise the limit on locked memory (ulimit -l, or LimitMEMLOCK in systemd)"
	case errors.Is(refusal, unix.EMFILE):
		return "raise the limit on open files (ulimit -n, or LimitNOFILE in systemd)"
	default:
		return "allow io_uring in the container's seccomp profile and in the sysctl kernel.io_uring_disabled"
	}
}

// probeDirect learns from the lock file, without writing, whether the filesystem
// has direct I/O and with what alignment. It returns the reason if not.
func (d *Disk) probeDirect() error {
	if _, ok := d.lock.Descriptor(); !ok {
		return nil // Without a file to ask, I/O stays buffered until a start that finds room.
	}
	var probe handle
	if err := d.open(&probe, lockName, unix.O_RDONLY|unix.O_DIRECT); err != nil {
		return fmt.Errorf("O_DIRECT is refused (%w)", errors.Unwrap(err))
	}
	defer probe.Close()

	// Linux before 6.1 does not tell the alignment.
	var stat unix.Statx_t
	err := probe.run(func(fd int) error { return unix.Statx(fd, "", unix.AT_EMPTY_PATH, unix.STATX_DIOALIGN, &stat) })
	if err == nil && stat.Mask&unix.STATX_DIOALIGN != 0 {
		if stat.Dio_offset_align == 0 {
			return errors.New("O_DIRECT is ignored by the filesystem")
		}
		d.blockSize = int(max(minBlockSize, stat.Dio_offset_align, stat.Dio_mem_align))
	}
	d.direct, d.canSyncfs = true, d.hasDurableSyncfs()
	return nil
}
