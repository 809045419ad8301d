package host

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

const sectorBytes = 512

// DeviceWritten counts the bytes ever written to the block device under dir.
// Unlike /proc/PID/io it includes the filesystem's own writes, and counts a page
// when it is written, not when it is dirtied. The error wraps fs.ErrNotExist
// where there is no such device, as on an overlay or tmpfs.
func DeviceWritten(dir string) (int64, error) {
	var stat unix.Stat_t
	if err := unix.Stat(dir, &stat); err != nil {
		return 0, fmt.Errorf("stat %s: %w", dir, err)
	}
	text, err := os.ReadFile(fmt.Sprintf("/sys/dev/block/%d:%d/stat", unix.Major(stat.Dev), unix.Minor(stat.Dev)))
	if err != nil {
		return 0, err
	}
	var other, sectors int64
	_, err = fmt.Sscan(string(text), &other, &other, &other, &other, &other, &other, &sectors)
	return sectors * sectorBytes, err
}

// Allocated is the space that dir takes, as du counts it.
func Allocated(dir string) (bytes int64, err error) {
	err = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		var stat unix.Stat_t
		if err == nil {
			err = unix.Lstat(path, &stat)
		}
		bytes += stat.Blocks * sectorBytes
		if errors.Is(err, fs.ErrNotExist) { // it was removed meanwhile
			return nil
		}
		return err
	})
	return bytes, err
}

// DurableRate has fio write a new file in dir, direct and dsync, 256 KiB at
// depth 20, and returns bytes a second.
func DurableRate(ctx context.Context, dir string, bytes int64) (float64, error) {
	const name = "fio.data"
	defer os.Remove(filepath.Join(dir, name))
	cmd := exec.CommandContext(ctx, "fio", "--name=durable", "--filename="+name, fmt.Sprint("--size=", bytes),
		"--rw=write", "--bs=256k", "--iodepth=20", "--ioengine=io_uring", "--direct=1", "--sync=dsync",
		"--output-format=json")
	var stderr strings.Builder
	cmd.Dir, cmd.Stderr = dir, &stderr
	out, err := cmd.Output()
	if err != nil {
		return 0, fmt.Errorf("fio: %w: %s", err, stderr.String())
	}
	var result struct {
		Jobs [1]struct {
			Write struct {
				BytesPerSecond float64 `json:"bw_bytes"`
			}
		}
	}
	if err := json.Unmarshal(out, &result); err != nil {
		return 0, fmt.Errorf("fio's output: %w", err)
	}
	return result.Jobs[0].Write.BytesPerSecond, nil
}
