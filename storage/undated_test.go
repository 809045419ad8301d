package storage

import (
	"encoding/binary"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/base/clock"
	"skerry/internal/testkit/memdisk"
	"skerry/protocol"
)

// dated returns a batch as Produce admits it, with a record of its own key for each timestamp.
func dated(now int64, timestamps ...int64) protocol.Batch {
	b := protocol.NewBatch(timestamps[0])
	for i, timestamp := range timestamps {
		r := kmsg.Record{
			TimestampDelta64: timestamp - timestamps[0], OffsetDelta: int32(i),
			Key: binary.AppendVarint(nil, timestamp), Value: []byte("v"),
		}
		r.Length = int32(len(r.AppendTo(nil)) - 1)
		b = r.AppendTo(b)
	}
	binary.BigEndian.PutUint32(b[8:], uint32(len(b)-12))
	binary.BigEndian.PutUint32(b[23:], uint32(len(timestamps)-1))
	binary.BigEndian.PutUint32(b[57:], uint32(len(timestamps)))
	rules := protocol.Rules{MaxMillisBefore: math.MaxInt64, MaxMillisAfter: math.MaxInt64}
	return must(rules.Admit(fromProducer(b, -1, -1, -1), 9, now))
}

// What befalls a log before retention judges it.
var undatedFates = map[string]func(*testing.T, *Log) *Log{
	"nothing": func(_ *testing.T, l *Log) *Log { return l },
	"a crash": func(t *testing.T, l *Log) *Log { return crash(t, l.store).Log(l.ID()) },
	"a stop":  func(t *testing.T, l *Log) *Log { return reopen(t, l.store).Log(l.ID()) },
	"compaction": func(t *testing.T, l *Log) *Log {
		old := l.store.Clock().Now() - (59 * time.Minute).Milliseconds()
		write(t, l, dated(old, old), dated(old, old))
		l.Configure(LogConfig{Compact: true, SegmentBytes: 1})
		write(t, l, dated(old, old))
		l.Configure(LogConfig{Compact: true})
		time.Sleep(20 * time.Second)
		if generationOf(l) == 0 {
			t.Fatal("the log has not been compacted")
		}
		return reopen(t, l.store).Log(l.ID())
	},
}

func generationOf(l *Log) int64 {
	return segmentsOf(l)[0].Generation
}

func TestARecordWithAnUnbelievableTimeAgesFromItsArrival(t *testing.T) {
	present := time.Date(2040, time.June, 1, 0, 0, 0, 0, time.UTC)
	now := present.UnixMilli()
	hour := LogConfig{Delete: true, RetentionBytes: -1, RetentionMillis: time.Hour.Milliseconds()}
	old, ancient := present.Add(-59*time.Minute).UnixMilli(), present.AddDate(-11, 0, 0).UnixMilli()
	for name, c := range map[string]struct {
		batches [][]int64
		kept    bool
	}{
		"believable":          {[][]int64{{old}, {old, old - 1}}, false},
		"1970 last":           {[][]int64{{old}, {5}}, true},
		"1970 first":          {[][]int64{{5}, {old}}, true},
		"1970 inside":         {[][]int64{{old, 5, old - 1}}, true},
		"no time inside":      {[][]int64{{old, -1, old - 1}}, true},
		"11 years old":        {[][]int64{{old}, {ancient}}, true},
		"11 years old inside": {[][]int64{{old, ancient, old - 1}}, true},
	} {
		for fate, befall := range undatedFates {
			t.Run(name+", "+fate, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					o := roomy(memdisk.New(1))
					o.Clock = clock.Skewed(time.Until(present))
					l := create(t, open(t, o), LogConfig{})
					for _, timestamps := range c.batches {
						write(t, l, dated(now, timestamps...))
					}
					l = befall(t, l)
					l.Configure(hour)
					startAfter := func(minutes int64) int64 {
						ok(t, l.store.cleaner.ApplyRetention(now+minutes*60_000))
						return l.Bounds().Start
					}
					if start := startAfter(59); (start == 0) != c.kept {
						t.Errorf("after 59 minutes, the log starts at %d", start)
					}
					if start := startAfter(61); start != l.Bounds().End {
						t.Errorf("after 61 minutes, the log starts at %d", start)
					}
				})
			})
		}
	}
}
