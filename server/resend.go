package server

import (
	"context"
	"net/url"

	"skerry/internal/health"
)

func (b *Broker) resend(ctx context.Context, _ url.Values, progress health.Progress) (any, error) {
	return b.forwarder.Resend(ctx, progress)
}

func (b *Broker) releaseUnsent(ctx context.Context, _ url.Values, _ health.Progress) (any, error) {
	return b.forwarder.ReleaseUnsent(ctx)
}
