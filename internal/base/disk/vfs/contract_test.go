package vfs_test

import (
	"testing"

	"go.uber.org/goleak"

	"skerry/internal/base/disk/vfs"
	"skerry/internal/testkit/memdisk"
	"skerry/internal/testkit/vfstest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestContract(t *testing.T) {
	t.Run("memory", func(t *testing.T) {
		vfstest.Contract(t, func(*testing.T) vfs.FS { return memdisk.New(1) })
	})
	for _, backend := range vfstest.Backends {
		t.Run(backend, func(t *testing.T) {
			vfstest.Contract(t, func(t *testing.T) vfs.FS { return vfstest.OpenDisk(t, t.TempDir(), backend) })
		})
	}
}
