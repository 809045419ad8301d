package main

import (
	"testing"
	"time"

	"skerry/internal/health"
)

func TestTheFleetShowsEachSitesWeakestProof(t *testing.T) {
	now := time.Now()
	const skew = 24 * time.Hour // The site's clock is a day behind.
	aged := func(age time.Duration) health.Proof { return health.Proof{ProvenAt: new(now.Add(-skew - age))} }
	for want, other := range map[string]health.Proof{
		"3 h ago": aged(3 * time.Hour), "10 min ago": aged(time.Second), "never": {}, "failed": {Problem: "a gap"},
	} {
		report := &health.Report{
			Tiering:    &health.Tiering{Proof: aged(5 * time.Minute)},
			Forwarding: &health.Forwarding{Routes: []health.Route{{Proof: other}, {Proof: aged(10 * time.Minute)}}},
		}
		if bucket, upstream := proofAges(report, skew, now); bucket != "5 min ago" || upstream != want {
			t.Errorf("got %q and %q, want the upstream to be %q", bucket, upstream, want)
		}
	}
}
