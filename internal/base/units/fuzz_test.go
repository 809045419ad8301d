package units

import "testing"

// FuzzUnits checks that no number wraps round.
func FuzzUnits(f *testing.F) {
	for _, text := range []string{"128MiB", "1.5 GB", "1h30m", "7d", "2Mbit/s", "9223372036854775807"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if size, err := ParseSize(text); err == nil && size < 0 {
			t.Errorf("a size of %d", size)
		}
		if duration, err := ParseDuration(text); err == nil && duration < 0 {
			t.Errorf("a duration of %v", duration)
		}
		if rate, err := ParseRate(text); err == nil && rate < 0 {
			t.Errorf("a rate of %d", rate)
		}
	})
}
