package units

import (
	"strings"
	"testing"
	"time"
)

func TestParseSize(t *testing.T) {
	for text, want := range map[string]int64{
		"0": 0, "4096": 4096, "1_000_000": 1e6, "010": 10, "12 bytes": 12,
		"512MB": 512e6, "512mb": 512e6, "1GiB": 1 << 30, " 1.5 GiB ": 3 << 29, "1\u00a0kB": 1000,
		"128Mi": 128 << 20, "2g": 2 << 30, ".5KiB": 512, "0.1KiB": 102, "1.125GiB": 9 << 27,
		"9223372036854775807": 1<<63 - 1,
	} {
		if got, err := ParseSize(text); err != nil || got != want {
			t.Errorf("ParseSize(%q) = %d, %v; want %d", text, got, err, want)
		}
	}
	for text, want := range map[string]string{
		"": "such as", "big": "such as", "1GB 2MB": "such as", "1e3": "such as", "1 000": "such as",
		"1,5GB": "comma", "1,024": "comma", "1.000MB": "decimals or thousands",
		"-1": "negative", "1.5": "whole", "3 parsecs": `"parsecs"`, "9000000TiB": "too large",
	} {
		if _, err := ParseSize(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("ParseSize(%q) fails with %v; want a mention of %q", text, err, want)
		}
	}
}

func TestParseDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"0": 0, "0s": 0, "250us": 250 * time.Microsecond, "500ms": 500 * time.Millisecond,
		"1h30m": 90 * time.Minute, "1h 30min": 90 * time.Minute, "1.5H": 90 * time.Minute,
		"7d": 7 * day, " 2 weeks ": 14 * day,
	} {
		if got, err := ParseDuration(text); err != nil || got != want {
			t.Errorf("ParseDuration(%q) = %v, %v; want %v", text, got, err, want)
		}
	}
	for text, want := range map[string]string{
		"": "such as", "soon": "such as", "30": "needs a unit", "1h30": "needs a unit", "1,5h": "comma",
		"1M": "minutes or months", "1y": `"y"`, "-5s": "negative", "200000d": "too long",
	} {
		if _, err := ParseDuration(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("ParseDuration(%q) fails with %v; want a mention of %q", text, err, want)
		}
	}
}
