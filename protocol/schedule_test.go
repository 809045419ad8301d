package protocol_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/protocol"
)

func headed(value []byte, pairs ...string) protocol.Record {
	r := protocol.Record{Value: value}
	for _, pair := range pairs {
		key, text, has := strings.Cut(pair, "=")
		r.Headers = append(r.Headers, protocol.RecordHeader{Key: []byte(key)})
		if has {
			r.Headers[len(r.Headers)-1].Value = []byte(text)
		}
	}
	return r
}

func TestScheduleHeaders(t *testing.T) {
	for headers, want := range map[string][2]int64{
		"skerry-delay=1.5s":                                 {2500, 0},
		"skerry-delay= 1d2h\r\n":                            {93_601_000, 0},
		"skerry-deliver-at=1900000000000":                   {1_900_000_000_000, 0},
		"skerry-expires-at=1970-01-01T01:00:02.25+01:00":    {0, 2250},
		"skerry-expires-at=0":                               {0, 1},
		"skerry-ttl=5s,skerry-expires-at=9000":              {0, 6000},
		"skerry-deliver-at=9000,skerry-delay=5s,other=what": {9000, 0},
		"skerry-other=x,Skerry-Delay=x,skerry-delayed":      {0, 0},
	} {
		batch, err := new(anyTime()).
			Admit(protocol.NewBatch(1000, headed(nil), headed(nil, strings.Split(headers, ",")...)), 9, 7000)
		if err != nil {
			t.Fatalf("%q: %v", headers, err)
		}
		var got [][2]int64
		err = batch.Summaries(protocol.HeaderFilter{}, func(g protocol.Summary) bool {
			got = append(got, [2]int64{g.DeliverAt, g.ExpiresAt})
			return true
		})
		if err != nil || got[0] != [2]int64{} || got[1] != want || batch.IsScheduled() != (want != [2]int64{}) ||
			!batch.ChecksumOK() {
			t.Errorf("%q: got %v, scheduled %v, error %v; want %v", headers, got, batch.IsScheduled(), err, want)
		}
	}
}

func TestAScheduleHeaderThatCannotBeUsedIsRefusedByName(t *testing.T) {
	for _, c := range []struct {
		header, reason string
		timestamp      int64
		size           int
	}{
		{header: "skerry-delay=5", reason: "needs a unit"},
		{header: "skerry-delay=-5s", reason: "not a duration"},
		{header: "skerry-ttl=", reason: "not a duration"},
		{header: "skerry-ttl", reason: "null"},
		{header: "skerry-ttl=" + strings.Repeat("1", 100), reason: "longer than 64"},
		{header: "skerry-ttl=1s", reason: "no timestamp", timestamp: -1},
		{header: "skerry-deliver-at=tomorrow", reason: "RFC 3339"},
		{header: "skerry-deliver-at=2030-01-02T15:04:05", reason: "RFC 3339"},
		{header: "skerry-expires-at=1900000000", reason: "seconds"},
		{header: "skerry-delay=1s", reason: "too large", size: 1 << 20},
	} {
		_, err := new(anyTime()).
			Admit(protocol.NewBatch(c.timestamp, headed(nil), headed(make([]byte, c.size), c.header)), 9, 0)
		name, _, _ := strings.Cut(c.header, "=")
		if !errors.Is(err, kerr.InvalidRecord) || !strings.Contains(err.Error(), "Record 1 has a "+name) ||
			!strings.Contains(err.Error(), c.reason) {
			t.Errorf("%s: got %v; want it named, and %q", c.header, err, c.reason)
		}
	}
}

func TestOtherHeadersCostNoAllocation(t *testing.T) {
	batch := protocol.NewBatch(1,
		headed([]byte("v"), "traceparent=00-1", "skerry-dela=x", "a-much-longer-header-name=1"))
	if n := testing.AllocsPerRun(10, func() { _, _ = new(anyTime()).Admit(batch, 9, 1) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}
