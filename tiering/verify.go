package tiering

import (
	"context"
	"errors"

	"skerry/internal/health"
)

// Verify reads every byte that the bucket holds of the site, and returns the offsets that it cannot vouch for.
// An error means that it could not finish, and says nothing of the records.
func (t *Tier) Verify(context.Context, health.Progress) ([]health.Unproven, error) {
	return nil, errors.ErrUnsupported
}
