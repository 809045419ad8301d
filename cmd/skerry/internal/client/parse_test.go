package client

import (
	"os"
	"strings"
	"testing"
	"time"
)

func TestParsePosition(t *testing.T) {
	now := time.Date(2026, 3, 1, 15, 0, 0, 0, time.FixedZone("", 3600))
	halfPastOne := Position(time.Date(2026, 3, 1, 13, 30, 0, 0, time.UTC).UnixMilli())
	for text, want := range map[string]Position{
		"earliest":                  Earliest,
		" Latest ":                  Latest,
		"2026-03-01T13:30:00Z":      halfPastOne,
		"2026-03-01t13:30z":         halfPastOne,
		"2026-03-01T13:30:00.250Z":  halfPastOne + 250,
		"2026-03-01T15:30:00+02:00": halfPastOne,
		"2026-03-01 15:30:00 +0200": halfPastOne,
		"2026-03-01 14:30":          halfPastOne,
		"2026-03-01":                halfPastOne - (14*60+30)*60_000,
		"30m ago":                   halfPastOne,
		"30 Minutes Ago":            halfPastOne,
		"-30m":                      halfPastOne,
		"0.5h":                      halfPastOne,
		"1969-12-31T23:59:59.999Z":  0, // and not -1, which is the end
	} {
		if got, err := ParsePosition(text, now); err != nil || got != want {
			t.Errorf("ParsePosition(%q) = %d, %v; want %d", text, got, err, want)
		}
	}
	for text, want := range map[string]string{
		"1772371800": "could be an offset, a time or an age",
		"01/03/2026": "is not a position",
		"2026-02-30": "is not a position",
		"1M ago":     "is not a position",
		"":           "is not a position",
	} {
		if _, err := ParsePosition(text, now); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("ParsePosition(%q): %v; want %q", text, err, want)
		}
	}
}

func TestParseSettings(t *testing.T) {
	for pair, want := range map[string]string{
		"retention.ms=7d":               "604800000",
		"retention.ms = -1":             "-1",
		"segment.bytes=1.5GiB":          "1610612736",
		"cleanup.policy=compact,delete": "compact,delete",
	} {
		name, _, _ := strings.Cut(pair, "=")
		if got, err := ParseSettings([]string{pair}); err != nil || *got[strings.TrimSpace(name)] != want {
			t.Errorf("ParseSettings(%q): %v; want %s", pair, err, want)
		}
	}
	for pairs, want := range map[string]string{
		"retention.ms":        "write NAME=VALUE",
		"a=1 a=2":             "gives a twice",
		"retention.ms=500us":  "not a whole number",
		"segment.bytes=1,5GB": "a comma could mark",
	} {
		if _, err := ParseSettings(strings.Fields(pairs)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("ParseSettings(%q): %v; want %q", pairs, err, want)
		}
	}
}

func TestWhichBroker(t *testing.T) {
	t.Chdir(t.TempDir())
	for file, address := range map[string]string{"broker.toml": "0.0.0.0:1", "other.toml": "other:2"} {
		if err := os.WriteFile(file, []byte("[[listener]]\naddress = '"+address+"'"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for _, c := range []struct {
		target    Target
		env, want string
	}{
		{Target{}, "", "127.0.0.1:1"},
		{Target{}, "env:3", "env:3"},
		{Target{ConfigFile: "other.toml"}, "env:3", "other:2"},
		{Target{ConfigFile: "missing.toml", Broker: "flag:4"}, "env:3", "flag:4"},
	} {
		t.Setenv("SKERRY_BROKER", c.env)
		if got, err := c.target.listeners(); err != nil || got[0].address != c.want {
			t.Errorf("%+v with SKERRY_BROKER=%s: %v, %v; want %s", c.target, c.env, got, err, c.want)
		}
	}
}
