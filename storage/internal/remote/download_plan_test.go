package remote

import (
	"skerry/internal/base/disk/vfs"
	"skerry/internal/testkit/memdisk"
	"skerry/storage/internal/writertest"
	"testing"
)

// largeVolume is a terabyte of which others have filled nine tenths.
type largeVolume struct{ vfs.FS }

func (largeVolume) Space() (total, free int64, err error) { return 1000 << 30, 100 << 30, nil }

func TestRestoredRecordsHaveRoomOnALargeVolumeThatIsMostlyFull(t *testing.T) {
	room, err := newTier(t, largeVolume{memdisk.New(1)}).downloadRoom()
	writertest.OK(t, err)
	if room != 96<<30 {
		t.Errorf("downloads have %d GiB of the 100 that are free", room>>30)
	}
}
