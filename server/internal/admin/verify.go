package admin

import (
	"context"
	"errors"
	"fmt"
	"net/url"

	"skerry/internal/health"
)

// stageSteps is each check's share of the progress, since the two checks count in different units.
const stageSteps = 1000

// A check fills in one part of a verification.
type check struct {
	verify  func(context.Context, health.Progress) ([]health.Unproven, error)
	verdict **health.Verdict
}

// verify is the action behind `skerry verify`.
func (a *actions) verify(ctx context.Context, query url.Values, progress health.Progress) (any, error) {
	only := query.Get("only")
	if only != "" && only != "bucket" && only != "upstream" {
		return nil, fmt.Errorf("only is %q, and must be bucket or upstream", only)
	}
	var result health.Verification
	var checks []check
	if a.state.Tier != nil && only != "upstream" {
		checks = append(checks, check{a.state.Tier.Verify, &result.Bucket})
	}
	if a.state.Forwarder.HasRoutes() && only != "bucket" {
		checks = append(checks, check{a.state.Forwarder.Verify, &result.Upstream})
	}
	if only != "" && len(checks) == 0 {
		return nil, fmt.Errorf("this broker has no %s", only)
	}
	return &result, a.runChecks(ctx, checks, progress)
}

func (a *actions) runChecks(ctx context.Context, checks []check, progress health.Progress) error {
	if !a.verifying.TryLock() {
		return errors.New("another verification is running")
	}
	defer a.verifying.Unlock()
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
