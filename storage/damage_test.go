package storage

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/vfs/memdisk"
	"skerry/protocol"
	"skerry/storage/internal/journal"
)

func flip(t *testing.T, disk *memdisk.Disk, name string, at int) {
	t.Helper()
	data := must(disk.ReadFile(name))
	data[at] ^= 1
	ok(t, disk.WriteFile(name, data))
}

func flipText(t *testing.T, disk *memdisk.Disk, name, text string) {
	t.Helper()
	flip(t, disk, name, bytes.Index(must(disk.ReadFile(name)), []byte(text)))
}

func contents(disk *memdisk.Disk) (all []byte) {
	for _, name := range disk.Files() {
		all = append(append(all, name...), must(disk.ReadFile(name))...)
	}
	return all
}

// wantRefusal checks that Open fails with a message, and changes nothing.
func wantRefusal(t *testing.T, disk *memdisk.Disk, message string) {
	t.Helper()
	before := contents(disk)
	s, err := Open(roomy(disk))
	if err == nil {
		_ = s.Close()
	}
	if err == nil || !strings.Contains(err.Error(), message) {
		t.Fatalf("Open returned %v, want %q", err, message)
	}
	if !bytes.Equal(contents(disk), before) {
		t.Error("the refusal changed the directory")
	}
}

func TestDamageIsNotTakenForATornTail(t *testing.T) {
	record := func(text string, size int) protocol.Batch {
		return protocol.NewBatch(1, protocol.Record{Value: slices.Concat(make([]byte, size), []byte(text), make([]byte, size))})
	}
	for _, c := range []struct {
		name, text string
		idle       time.Duration
		torn       bool
	}{
		{name: "in the middle", text: "first"},
		{name: "in a run", text: "large"},
		{name: "in the last commit", text: "final", torn: true},
		{name: "in the last commit, once vouched for", text: "final", idle: 3 * time.Second},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				disk := memdisk.New(1)
				s := open(t, roomy(disk))
				l, batches := create(t, s, LogConfig{}), []protocol.Batch{record("first", 0), record("large", 100_000), record("final", 0)}
				for _, b := range batches {
					write(t, l, b)
				}
				time.Sleep(c.idle)
				synctest.Wait()
				disk = disk.Reboot()
				if c.text == "large" {
					flipText(t, disk, l.active().name, c.text)
				} else {
					flipText(t, disk, journal.Names()[0], c.text)
				}
				if c.torn {
					wantLog(t, open(t, roomy(disk)).Log(l.ID()), batches[:2])
				} else {
					wantRefusal(t, disk, journal.ErrDamaged.Error())
				}
			})
		})
	}
}

func TestUnreadableMetadataIsRefusedAndDeletesNothing(t *testing.T) {
	lastCheckpoint := func(disk *memdisk.Disk) string {
		return "checkpoints/" + slices.Max(must(disk.List("checkpoints")))
	}
	for message, damage := range map[string]func(*testing.T, *memdisk.Disk){
		"checkpoint is damaged":   func(t *testing.T, d *memdisk.Disk) { flip(t, d, lastCheckpoint(d), 20) },
		"format version 0":        func(t *testing.T, d *memdisk.Disk) { flip(t, d, lastCheckpoint(d), 3) },
		"skerry.json is missing":  func(t *testing.T, d *memdisk.Disk) { ok(t, d.Remove(identityFile)) },
		"it fails its checksum":   func(t *testing.T, d *memdisk.Disk) { flipText(t, d, identityFile, "4096") },
		"the data has format 999": func(t *testing.T, d *memdisk.Disk) { ok(t, d.WriteFile(identityFile, []byte(`{"format": 999}`))) },
	} {
		t.Run(message, func(t *testing.T) {
			disk := memdisk.New(1)
			s := open(t, roomy(disk))
			write(t, create(t, s, LogConfig{}), randomBatches(1, 3, 100)...)
			ok(t, s.Close())
			damage(t, disk)
			wantRefusal(t, disk, message)
		})
	}
}

var sideFileDamage = map[string]func(*testing.T, *memdisk.Disk, string){
	"flipped": func(t *testing.T, d *memdisk.Disk, name string) {
		flip(t, d, name, min(300, len(must(d.ReadFile(name)))-1))
	},
	"truncated": func(t *testing.T, d *memdisk.Disk, name string) {
		ok(t, d.WriteFile(name, must(d.ReadFile(name))[:50]))
	},
	"missing": func(t *testing.T, d *memdisk.Disk, name string) { ok(t, d.Remove(name)) },
}

func TestADamagedIndexIsRebuilt(t *testing.T) {
	for name, damage := range sideFileDamage {
		t.Run(name, func(t *testing.T) {
			disk := memdisk.New(1)
			s := open(t, roomy(disk))
			l, batches := create(t, s, LogConfig{}), randomBatches(1, 300, 20_000)
			write(t, l, batches...)
			ok(t, s.Close())
			damage(t, disk, l.active().indexName())
			wantLog(t, open(t, roomy(disk)).Log(l.ID()), batches)
		})
	}
}

func TestADamagedOffsetIsNotServedAndSparesTheRest(t *testing.T) {
	disk := memdisk.New(1)
	s := open(t, roomy(disk))
	l, batches := create(t, s, LogConfig{}), randomBatches(1, 100, 20_000)
	write(t, l, batches...)
	ok(t, s.Close())
	flip(t, disk, l.active().name, len(join(batches[:50]))+7) // the batch's own checksum does not cover this
	l = open(t, roomy(disk.Reboot())).Log(l.ID())

	got, err := consume(l, 1<<20)
	if !errors.Is(err, kerr.KafkaStorageError) || !bytes.HasPrefix(join(batches[:50]), got) || len(got) < len(join(batches[:35])) {
		t.Errorf("got %d bytes and %v", len(got), err)
	}
	if got := must(fetch(l, batches[70].BaseOffset(), 1<<20, true)); !bytes.Equal(got, join(batches[70:])) {
		t.Error("later batches were not served")
	}
}
