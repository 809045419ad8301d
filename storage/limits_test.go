package storage

import (
	"bytes"
	"errors"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"pgregory.net/rapid"

	"skerry/internal/base/disk/vfs"
	"skerry/internal/testkit/limittest"
	"skerry/internal/testkit/memdisk"
	"skerry/internal/testkit/vfstest"
	"skerry/storage/internal/journal"
	"skerry/storage/internal/segment"
)

func TestAnEntryReadsBackWithinTheRoomThatItIsGiven(t *testing.T) {
	type logEntry struct {
		entry
		log LogID
	}
	limittest.Each(t, 200, func(t *rapid.T) logEntry {
		kind := entryKind(rapid.Int8Range(int8(entryCreate), int8(entryKindsEnd)-1).Draw(t, "kind"))
		return logEntry{entry{kind, limittest.Number(t), limittest.Bytes(t, 3<<20)}, LogID(limittest.Number(t))}
	}, func(e logEntry) {
		var r replayer
		payload := e.appendTo(make([]byte, commitHeaderBytes), e.log)
		_, err := r.decode(payload)
		if err != nil || len(r.steps) != 1 || !reflect.DeepEqual(logEntry{r.steps[0].entry, r.steps[0].log}, e) ||
			len(payload) > commitHeaderBytes+smallEntryBytes+len(e.data) {
			t.Errorf("an entry with %d bytes of data takes %d, and reads back as another: %v", len(e.data), len(payload), err)
		}
	})
}

func TestASpanReadsBackWithinTheRoomThatItIsGiven(t *testing.T) {
	limittest.Each(t, 200, func(t *rapid.T) span {
		n := limittest.Number
		return span{from: n(t), runFrom: n(t), runTo: n(t), to: n(t), repeated: n(t)}
	}, func(sp span) {
		encoded := sp.appendTo(nil, math.MaxInt64, math.MaxUint32)
		r := kbin.Reader{Src: encoded[len(appendEntryHeader(nil, entryAppend, math.MaxInt64)):]}
		got, checksum := decodeSpan(&r)
		if got != sp || sp.hasRun() != (checksum == math.MaxUint32) || len(r.Src) > 0 || len(encoded) > smallEntryBytes {
			t.Errorf("%+v takes %d bytes, and reads back as %+v", sp, len(encoded), got)
		}
	})
}

func drawDamage(t *rapid.T) Damage {
	d := Damage{
		Time: time.Unix(0, limittest.Natural(t)).UTC(), Log: LogID(limittest.Natural(t)),
		File: "logs/1", What: strings.Repeat("<", limittest.Length(t, 33_000)),
	}
	d.Lost = limittest.Many(t, 200, func(t *rapid.T) OffsetRange { return OffsetRange{0, limittest.Natural(t)} })
	return d
}

func TestTheStoresStateReadsBack(t *testing.T) {
	limittest.Each(t, 30, func(t *rapid.T) storeState {
		n := limittest.Number
		st := storeState{
			journal: journal.State{Boot: uint64(n(t)), Seq: uint64(n(t)), Checksum: uint32(n(t)), Offset: n(t), Zeroed: n(t)},
			clean:   rapid.Bool().Draw(t, "clean"), crashed: rapid.Bool().Draw(t, "crashed"),
			note: limittest.Bytes(t, 1<<20), clock: limittest.Bytes(t, 1<<20),
			scrubbed: scrubPlace{log: LogID(n(t)), offset: n(t)}, ledger: Ledger{SalvagedBoot: int32(n(t))},
		}
		st.graves = limittest.Many(t, 70_000, func(t *rapid.T) *grave {
			return &grave{log: LogID(n(t)), base: n(t), generation: n(t), published: true}
		})
		for _, d := range limittest.Many(t, maxIncidents+1, drawDamage) {
			st.ledger.add(d)
		}
		return st
	}, func(st storeState) {
		if got, err := decodeStoreState(st.encode()); err != nil || !reflect.DeepEqual(got, st) {
			t.Errorf("a state with %d graves and a note of %d bytes reads back as another: %v", len(st.graves), len(st.note), err)
		}
	})
}

// storedOf is the numbers that a checkpoint keeps of a log and its segments.
func storedOf(l *Log) []int64 {
	flag := map[bool]int64{true: 1}
	numbers := []int64{l.start, l.cleanedTo, l.tieredEnd, flag[l.mirrored]}
	for _, seg := range l.log.Segments {
		numbers = append(numbers, seg.Base, seg.Generation, seg.FirstTimestamp, seg.FirstAppend, seg.DeleteHorizon,
			seg.JoinAt, seg.Uploaded, flag[seg.Remote], seg.Size(), seg.Index.End().Offset)
	}
	return numbers
}

func TestALogsStateReadsBack(t *testing.T) {
	s := open(t, tiny(memdisk.New(1)))
	limittest.Each(t, 25, func(t *rapid.T) *Log {
		n, natural := limittest.Number, limittest.Natural
		l := &Log{store: s, config: &noConfig, start: n(t), cleanedTo: n(t), tieredEnd: natural(t)}
		l.mirrored = rapid.Bool().Draw(t, "mirrored")
		drawEpoch := func(t *rapid.T) epoch { return epoch{int32(n(t)), n(t)} }
		drawSegment := func(t *rapid.T) *segment.Segment {
			seg := l.newSegment(natural(t), natural(t))
			seg.FirstTimestamp, seg.FirstAppend, seg.DeleteHorizon = n(t), n(t), n(t)
			seg.JoinAt, seg.Uploaded, seg.Remote = natural(t), natural(t), l.tieredEnd > 0 && rapid.Bool().Draw(t, "remote")
			seg.Index.AddDamaged(natural(t), natural(t))
			return seg
		}
		l.epochs = append(limittest.Many(t, 70_000, drawEpoch), drawEpoch(t))
		l.log.Segments = append(limittest.Many(t, 33_000, drawSegment), drawSegment(t))
		return l
	}, func(l *Log) {
		got, err := s.decodeLog(l.ID(), l.appendState(nil))
		if err != nil || !slices.Equal(got.epochs, l.epochs) || !slices.Equal(storedOf(got), storedOf(l)) {
			t.Errorf("a log of %d segments and %d epochs reads back as another: %v", len(l.log.Segments), len(l.epochs), err)
		}
	})
}

func TestAChangeTooLargeForOneRecordIsRefusedAndTheLargestSurvives(t *testing.T) {
	s := open(t, tiny(memdisk.New(1)))
	var largest []byte
	for size := s.writer.Limits.ChangeBytes - 2*smallEntryBytes; ; size += 16 {
		note := bytes.Repeat([]byte{byte(size)}, int(size))
		if err := s.tier.SetUploadNote(t.Context(), note); errors.Is(err, kerr.MessageTooLarge) {
			break
		} else if largest = note; err != nil {
			t.Fatal(err)
		}
	}
	if got := crash(t, s).UploadNote(); len(largest) == 0 || !bytes.Equal(got, largest) {
		t.Errorf("the note has %d bytes, and %d were acknowledged", len(got), len(largest))
	}
}

// The test disk keeps no bytes for the start of the segment, which is never written or read.
func TestASegmentGrowsPastTwoAndFourGiBAndAsManyOffsets(t *testing.T) {
	for _, limit := range []int64{1 << 31, 1 << 32} {
		roomyDisk := memdisk.New(1)
		roomyDisk.SetCapacity(1 << 40) // a segment may take a sixteenth
		var disk vfs.FS = roomyDisk
		restart := crash
		if sized(0, 1) == 1 {
			disk, restart = vfstest.OpenDisk(t, t.TempDir(), "auto"), reopen
		}
		s, config := open(t, roomy(disk)), LogConfig{SegmentBytes: 2 * limit}
		l, batches := create(t, s, config), randomBatches(1, 24, 400_000)
		s.mu.Lock()
		l.log.Active().Index.AddDamaged(limit-1<<20, limit-20)
		l.log.Active().inFile()
		l.start = l.next()
		s.mu.Unlock()
		write(t, l, batches[0])
		ok(t, s.checkpointNow())
		write(t, l, batches[1:]...)
		wantLog(t, l, batches)
		s = restart(t, s)
		wantLog(t, s.Log(l.ID()), batches)
		if l = reopen(t, s).Log(l.ID()); len(l.log.Segments) != 1 || l.Size() < limit || l.Bounds().End < limit {
			t.Errorf("%d segments have %d bytes, and the bounds %+v", len(l.log.Segments), l.Size(), l.Bounds())
		}
		wantLog(t, l, batches)
	}
}
