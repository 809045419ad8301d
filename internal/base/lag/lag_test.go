package lag

import "testing"

func TestLagOfAPartition(t *testing.T) {
	for name, c := range map[string]struct {
		committed     int64
		held, counts  bool
		records, lost int64
	}{
		"committed":              {15, false, true, 5, 0},
		"held with no commit":    {NoCommit, true, true, 10, 0},
		"neither":                {NoCommit, false, false, 10, 0},
		"behind the start":       {4, true, true, 10, 6},
		"committed past the end": {25, false, true, 0, 0},
	} {
		p := Partition{Start: 10, End: 20, Committed: c.committed, Held: c.held}
		if p.Counts() != c.counts || p.Records() != c.records || p.Lost() != c.lost {
			t.Errorf("%s: counts %v, %d records, %d lost", name, p.Counts(), p.Records(), p.Lost())
		}
	}
}
