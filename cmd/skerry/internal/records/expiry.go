package records

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"time"

	"skerry/cmd/skerry/internal/client"
	"skerry/internal/base/clock"
)

// oldestRecord is the earliest timestamp in the input, among the stored records whose retention goes by that timestamp.
type oldestRecord struct {
	mu    sync.Mutex
	dated time.Time
}

func (o *oldestRecord) note(dated time.Time) {
	if dated.IsZero() || dated.UnixMilli() < clock.EarliestBelieved(time.Now().UnixMilli()) {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.dated.IsZero() || dated.Before(o.dated) {
		o.dated = dated
	}
}

// warnOfExpiry does not fail, since a faithful copy of any topic can have records that are past their retention.
func (o *oldestRecord) warnOfExpiry(ctx context.Context, c *client.Client, p ProduceOptions) {
	o.mu.Lock()
	dated := o.dated
	o.mu.Unlock()
	if dated.IsZero() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	retention, deletes := c.Retention(ctx, p.Topic)
	millis, _ := strconv.ParseInt(retention.Value, 10, 64)
	if deletes && time.Since(dated).Milliseconds() > millis {
		p.Notify(fmt.Sprintf("Warning: a record dated %s is older than retention.ms of topic %q, %s. "+
			"The broker may delete such records within minutes. To keep them, raise that and send them again.",
			dated.UTC().Format(time.RFC3339), p.Topic, retention.Readable()))
	}
}
