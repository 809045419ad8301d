package osdisk_test

import (
	"bytes"
	"crypto/rand"
	"testing"

	"skerry/internal/base/disk/osdisk"
	"skerry/internal/base/disk/vfs"
	"skerry/internal/testkit/vfstest"
)

// On a 32-bit machine, each of these system calls takes its offset in two halves.
func TestOffsetsBeyond32Bits(t *testing.T) {
	onBothBackends(t, func(t *testing.T, disk *osdisk.Disk, _ string) {
		direct, err := disk.Open("sparse", vfs.Write|vfs.Create|vfs.Direct)
		check(t, err)
		defer direct.Close()
		cached, err := disk.Open("sparse", 0)
		check(t, err)
		defer cached.Close()
		for _, offset := range []int64{3 << 30, 5 << 30} {
			want, got := vfstest.Aligned(disk, disk.BlockSize()), vfstest.Aligned(disk, disk.BlockSize())
			rand.Read(want)
			check(t, vfs.Do(disk,
				&vfs.Op{Kind: vfs.OpWriteDurable, File: direct, Offset: offset, Buffers: [][]byte{want}}))
			check(t, vfs.Do(disk, &vfs.Op{Kind: vfs.OpRead, File: cached, Offset: offset, Buffers: [][]byte{got}}))
			size, err := cached.Size()
			check(t, err)
			fd, _ := cached.Descriptor()
			resident := cached.Resident(offset, 1) && osdisk.PagesResident(fd, offset, 1)
			if same := bytes.Equal(got, want); !same || size != offset+int64(len(want)) || !resident {
				t.Errorf("at %d: same is %v, resident is %v, and the size is %d", offset, same, resident, size)
			}
		}
	})
}
