package units

import "testing"

func TestParseRate(t *testing.T) {
	for text, want := range map[string]int64{
		"2Mbit/s": 250_000, " 2 Mbps ": 250_000, "2mbit": 250_000, "1.5 Mbits/s": 187_500, "512kbps": 64_000,
		"250kB/s": 250_000, "1 MiB / s": 1 << 20, "2MBps": 2e6, "1001B/s": 1001,
	} {
		if got, err := ParseRate(text); got != want || err != nil {
			t.Errorf("%q = %d, %v; want %d", text, got, err, want)
		}
	}
	for _, text := range []string{
		"", "2", "2M", "2Mb/s", "2mb", "2MB/h", "-1MB/s", "1,5MB/s", "fast", "99999999999TB/s",
	} {
		if got, err := ParseRate(text); err == nil {
			t.Errorf("%q = %d; want an error", text, got)
		}
	}
}
