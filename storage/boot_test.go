package storage

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	"skerry/internal/testkit/memdisk"
	"skerry/protocol"
	"skerry/storage/internal/fault"
	"skerry/storage/internal/identity"
)

var identityFiles = []string{identity.File, identity.File + ".copy"}

// firstFormatDisk has lost power with a log in its journal, and both of its identity files name format 1.
func firstFormatDisk(t *testing.T) (*memdisk.Disk, []protocol.Batch) {
	s, batches := open(t, tiny(memdisk.New(1))), randomBatches(1, 20, 1000)
	ok(t, apply(s, func(c *Change) { c.Create(CatalogLog, LogConfig{}) }))
	write(t, s.Log(CatalogLog), batches...)
	disk := diskOf(s).Reboot()
	_ = s.Close()
	for _, name := range identityFiles {
		ok(t, s.writer.Identity.InFormat(1).Publish(disk, name))
	}
	return disk, batches
}

func formatsOf(disk *memdisk.Disk) (formats [2]int) {
	for i, name := range identityFiles {
		var id identity.Identity
		text, _ := disk.ReadFile(name)
		_ = json.Unmarshal(text, &id) // An unreadable file has format 0.
		formats[i] = id.Format
	}
	return formats
}

// storedBytes is all that an earlier release would read, but for the identity.
func storedBytes(disk *memdisk.Disk) (all []byte) {
	for _, name := range disk.Files() {
		if strings.HasPrefix(name, "checkpoints/") || strings.HasPrefix(name, "journal/") {
			all = append(append(all, name...), must(disk.ReadFile(name))...)
		}
	}
	return all
}

func TestTheFormatIsUpgradedFirstWhereverPowerFails(t *testing.T) {
	old, batches := firstFormatDisk(t)
	for step, done := 1, false; !done; step++ {
		disk := old.Reboot()
		before := storedBytes(disk)
		disk.CutPowerAt(disk.Steps() + step)
		s, err := Open(tiny(disk))
		done = err == nil && s.Err() == nil
		left := disk.Reboot()
		if err == nil {
			_ = s.Close()
		}
		formats := formatsOf(left)
		if min(formats[0], formats[1]) < 1 || formats != [2]int{2, 2} && !bytes.Equal(storedBytes(left), before) {
			t.Fatalf("a cut at step %d left the formats %v, and other files changed", step, formats)
		}
		s = open(t, tiny(left))
		wantLog(t, s.Log(CatalogLog), batches)
		ok(t, s.Close())
		if formatsOf(left) != [2]int{2, 2} || len(s.Ledger().Incidents) > 0 {
			t.Fatalf("after a cut at step %d, the formats are %v and the ledger %+v", step, formatsOf(left), s.Ledger())
		}
	}
}

func TestTheUpgradeWaitsForRoomAndSoDoAllWrites(t *testing.T) {
	inFakeTime(t, 0, func(t *testing.T, _ *memdisk.Disk, _ Options) {
		disk, batches := firstFormatDisk(t)
		before := storedBytes(disk)
		disk.SetCapacity(0)
		s := open(t, tiny(disk))
		wantLog(t, s.Log(CatalogLog), batches)
		time.Sleep(3 * time.Second)
		_, err := s.Log(CatalogLog).Append(sizedBatch(1), 1000)
		if !errors.Is(err, fault.ErrDiskFull) || formatsOf(disk) != [2]int{1, 1} ||
			!bytes.Equal(storedBytes(disk), before) {
			t.Fatalf("an append got %v, with the formats %v", err, formatsOf(disk))
		}
		disk.SetCapacity(32 << 20)
		time.Sleep(3 * time.Second)
		write(t, s.Log(CatalogLog), sizedBatch(1))
		if formatsOf(disk) != [2]int{2, 2} {
			t.Fatalf("the formats are %v", formatsOf(disk))
		}
	})
}

func TestAFlippedBitInTheFormatIsDamageInEitherFormat(t *testing.T) {
	for format := 1; format <= identity.Format; format++ {
		for bit := range 4 {
			disk, batches := firstFormatDisk(t)
			ok(t, must(identity.Read(disk)).InFormat(format).Publish(disk, identity.File))
			text := must(disk.ReadFile(identity.File))
			text[bytes.IndexByte(text, ',')-1] ^= 1 << bit
			ok(t, disk.WriteFile(identity.File, text))
			s := open(t, tiny(disk))
			wantLog(t, s.Log(CatalogLog), batches)
			if formatsOf(disk) != [2]int{2, 2} || s.Ledger().Repairs != 1 {
				t.Errorf("%s led to the formats %v and the ledger %+v", text, formatsOf(disk), s.Ledger())
			}
		}
	}
}

func TestAStoreIsNotWritableUntilItsBootIsDurable(t *testing.T) {
	inFakeTime(t, 32<<20, func(t *testing.T, disk *memdisk.Disk, o Options) {
		s := open(t, o)
		disk.SetCapacity(0)
		if s = crash(t, s); s.Writable() || s.Err() != nil {
			t.Fatalf("a store without a checkpoint is writable, or has failed with %v", s.Err())
		}
		diskOf(s).SetCapacity(32 << 20)
		time.Sleep(3 * time.Second)
		if !s.Writable() {
			t.Fatal("the store is not writable with room on the disk")
		}
		given := s.NewProducerID()
		if next := crash(t, s).NewID(); next <= given {
			t.Errorf("the id %x follows %x", next, given)
		}
	})
}

func TestADiskPutBackInTimeGivesOtherProducerIDs(t *testing.T) {
	image, _ := firstFormatDisk(t)
	given := map[int64]bool{}
	for range 5 {
		s := open(t, tiny(image.Reboot()))
		for range 100 {
			given[s.NewProducerID()] = true
		}
	}
	if len(given) != 500 {
		t.Errorf("500 producers got %d ids", len(given))
	}
}
