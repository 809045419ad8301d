package protocol_test

import (
	"testing"

	"skerry/protocol"
)

// FuzzSchedule checks that a share group can read the headers of whatever is admitted, and misses no delay.
func FuzzSchedule(f *testing.F) {
	names := []string{"skerry-deliver-at", "skerry-delay", "skerry-expires-at", "skerry-ttl", "region"}
	f.Add(uint8(0), []byte("2030-01-02T15:04:05Z"), uint8(3), []byte("1h30m"), int64(1_700_000_000_000))
	f.Add(uint8(1), []byte(" 2d "), uint8(2), []byte("1893596645000"), int64(0))
	f.Add(uint8(4), []byte("north"), uint8(4), []byte{}, int64(-1))
	f.Fuzz(func(t *testing.T, first uint8, firstValue []byte, second uint8, secondValue []byte, timestamp int64) {
		record := protocol.Record{Timestamp: timestamp}
		var delayed, expires, matches bool
		for i, value := range [][]byte{firstValue, secondValue} {
			kind := int([]uint8{first, second}[i]) % len(names)
			record.Headers = append(record.Headers, protocol.RecordHeader{Key: []byte(names[kind]), Value: value})
			delayed, expires, matches =
				delayed || kind < 2, expires || kind/2 == 1, matches || kind == 4 && string(value) == "north"
		}
		batch, refusal := admit(anyTime(), protocol.NewBatch(timestamp, record))
		if refusal != nil {
			wantEqual(t, "refusal has a code", protocol.ErrorCode(refusal) > 0, true)
			return
		}
		var got [][3]bool
		wantCode(t, batch.Summaries(protocol.HeaderFilter{Key: "region", Values: []string{"north"}},
			func(g protocol.Summary) bool {
				got = append(got, [3]bool{g.DeliverAt > 0, g.ExpiresAt > 0, g.Matches})
				return true
			}), nil)
		wantEqual(t, "delayed, expires and matches", got, [][3]bool{{delayed, expires, matches}})
	})
}
