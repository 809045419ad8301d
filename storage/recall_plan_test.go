package storage

import (
	"testing"

	"skerry/internal/base/disk/vfs"
	"skerry/internal/testkit/memdisk"
)

// largeVolume is a terabyte of which others have filled nine tenths.
type largeVolume struct{ vfs.FS }

func (largeVolume) Space() (total, free int64, err error) { return 1000 << 30, 100 << 30, nil }

func TestRestoredRecordsHaveRoomOnALargeVolumeThatIsMostlyFull(t *testing.T) {
	options := roomy(memdisk.New(1))
	options.FS = largeVolume{options.FS}
	if room := must(open(t, options).recallRoom()); room != 96<<30 {
		t.Errorf("downloads have %d GiB of the 100 that are free", room>>30)
	}
}
