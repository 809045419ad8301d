package server

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"sync"

	"skerry/internal/health"
)

// stageSteps is each check's share of the progress, since the two count in different units.
const stageSteps = 1000

// verifier checks the broker's claims in full, for one caller at a time: each run can download all of its history.
type verifier struct{ running sync.Mutex }

// A check fills in one part of a verification.
type check struct {
	verify  func(context.Context, health.Progress) ([]health.Unproven, error)
	verdict **health.Verdict
}

// verify is the action behind `skerry verify`.
func (b *Broker) verify(ctx context.Context, query url.Values, progress health.Progress) (any, error) {
	only := query.Get("only")
	if only != "" && only != "bucket" && only != "upstream" {
		return nil, fmt.Errorf("only is %q, and must be bucket or upstream", only)
	}
	var result health.Verification
	var checks []check
	if b.tier != nil && only != "upstream" {
		checks = append(checks, check{b.tier.Verify, &result.Bucket})
	}
	if b.forwarder.HasRoutes() && only != "bucket" {
		checks = append(checks, check{b.forwarder.Verify, &result.Upstream})
	}
	if only != "" && len(checks) == 0 {
		return nil, fmt.Errorf("this broker has no %s", only)
	}
	return &result, b.verifier.run(ctx, checks, progress)
}

func (v *verifier) run(ctx context.Context, checks []check, progress health.Progress) error {
	if !v.running.TryLock() {
		return errors.New("another verification is running")
	}
	defer v.running.Unlock()
	all := int64(len(checks)) * stageSteps
	for i, c := range checks {
		before := int64(i) * stageSteps
		progress(before, all)
		*c.verdict = health.NewVerdict(c.verify(ctx, func(done, total int64) {
			progress(before+min(done, total)*stageSteps/max(total, 1), all)
		}))
	}
	progress(all, all)
	return ctx.Err()
}
