package storage

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/base/disk/vfs"
	"skerry/internal/testkit/memdisk"
	"skerry/protocol"
	"skerry/storage/internal/segment"
)

func TestReadsObeyOffsetsAndLimits(t *testing.T) {
	onEveryDisk(t, func(t *testing.T, disk vfs.FS) {
		options := roomy(disk)
		options.TailBytes = 1 << 20
		s := open(t, options)
		l := create(t, s, LogConfig{})
		batches := slices.Concat(randomBatches(1, 1500, 2000), randomBatches(2, 12, 300_000),
			randomBatches(3, 300, 2000))
		write(t, l, batches...)
		ok(t, s.writer.Checkpoint())
		random := rand.New(rand.NewPCG(1, 2))
		for range 400 {
			first := random.IntN(len(batches))
			offset := batches[first].BaseOffset() + random.Int64N(int64(batches[first].Count()))
			limit, atLeastOne := random.IntN(1<<random.IntN(21)), random.IntN(2) == 0
			got := must(fetch(l, offset, limit, atLeastOne))

			var want []byte
			for _, b := range batches[first:] {
				if len(want)+len(b) > limit && (len(want) > 0 || !atLeastOne) {
					break
				}
				want = append(want, b...)
			}
			if !bytes.HasPrefix(want, got) || len(got) < min(len(want), roughBytes) ||
				len(join(split(got))) != len(got) {
				t.Fatalf("%d bytes from offset %d gave %d, want %d", limit, offset, len(got), len(want))
			}
		}
		end := l.Bounds().End
		if got, err := fetch(l, end, 100, true); len(got) != 0 || err != nil {
			t.Errorf("the end gave %d bytes and %v", len(got), err)
		}
		for _, offset := range []int64{-1, end + 1} {
			if _, err := fetch(l, offset, 100, true); !errors.Is(err, kerr.OffsetOutOfRange) {
				t.Errorf("offset %d gave %v", offset, err)
			}
		}
	})
}

func TestLookupsByTimeFindTheExactRecord(t *testing.T) {
	onEveryDisk(t, func(t *testing.T, disk vfs.FS) {
		s := open(t, roomy(disk))
		l := create(t, s, LogConfig{SegmentBytes: 1500 << 10})
		if _, found, err := l.FindNewest(t.Context()); found || err != nil {
			t.Fatalf("an empty log gave %v and %v", found, err)
		}
		random := rand.New(rand.NewPCG(1, 2))
		var batches []protocol.Batch
		for i := range 800 {
			batches = append(batches, randomBatch(random, int64(10*i+random.IntN(500)), 5000))
		}
		write(t, l, batches...)
		start := batches[50].LastOffset()
		ok(t, apply(s, func(c *Change) { c.Trim(l, start) }))
		l = reopen(t, s).Log(l.ID())

		for timestamp := int64(0); timestamp < 8600; timestamp += 97 {
			got, found, err := l.FindByTime(timestamp)
			i := slices.IndexFunc(batches[50:], func(b protocol.Batch) bool { return b.MaxTimestamp() >= timestamp })
			if err != nil || found != (i >= 0) || found && got != (TimeMatch{
				Offset: max(batches[50+i].BaseOffset(), start), Timestamp: batches[50+i].MaxTimestamp(),
			}) {
				t.Fatalf("time %d gave %+v, %v and %v, want batch %d", timestamp, got, found, err, 50+i)
			}
		}
		newest := slices.MaxFunc(batches, func(a, b protocol.Batch) int {
			return int(a.MaxTimestamp() - b.MaxTimestamp())
		})
		if got, _, err := l.FindNewest(t.Context()); err != nil || got.Offset != newest.BaseOffset() {
			t.Errorf("the newest is %+v (%v), want offset %d", got, err, newest.BaseOffset())
		}
	})
}

func TestAReplayDropsThePagesItBroughtInAndNoOthers(t *testing.T) {
	disk := memdisk.New(1)
	s := open(t, roomy(disk))
	l, batches := create(t, s, LogConfig{}), randomBatches(1, 300, 100_000)
	write(t, l, batches...)
	s = reopen(t, s)
	l = s.Log(l.ID())
	file := must(disk.Open(l.log.Active().Name, 0))
	defer file.Close()
	resident := func() (bytes int64) {
		for at := int64(0); at < l.Size(); at += 4096 {
			if file.Resident(at, 1) {
				bytes += 4096
			}
		}
		return bytes
	}

	wantLog(t, l, batches)
	if got := resident(); got > 2*loadBytes {
		t.Errorf("%d of %d bytes stayed cached behind the reader", got, l.Size())
	}
	s.reader.EndReadAhead(func(*segment.Segment) bool { return true })
	must(file.ReadAt(make([]byte, l.Size()), 0))
	wantLog(t, l, batches)
	if got := resident(); got < l.Size() {
		t.Errorf("only %d of the %d bytes that another reader cached are left", got, l.Size())
	}
}

func TestPinnedPagesOutliveTheirEviction(t *testing.T) {
	s := open(t, tiny(memdisk.New(1)))
	l := create(t, s, LogConfig{})
	first := protocol.NewBatch(1, protocol.Record{Value: bytes.Repeat([]byte("pinned"), 3000)})
	write(t, l, first)
	read := must(l.Read(0, 1, true))
	defer read.Records.Release()
	var pins Pins
	pieces, inMemory, _ := read.Records.Locate(0, 1<<20, nil, &pins)
	write(t, l, randomBatches(1, 100, 20_000)...)
	if inMemory != len(first) || !bytes.Equal(bytes.Join(pieces, nil), first) {
		t.Error("pinned bytes changed")
	}
	pins.Release()
	if _, _, inFile := read.Records.Locate(100, 1<<20, nil, &pins); inFile != len(first)-100 {
		t.Errorf("%d bytes are said to be in the file", inFile)
	}
}
