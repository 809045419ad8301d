package client

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

func TestOnlyWhatPassesIsRetried(t *testing.T) {
	for code, wantTries := range map[*kerr.Error]int{
		kerr.CoordinatorNotAvailable: 3, kerr.CoordinatorLoadInProgress: 3, kerr.NotLeaderForPartition: 3,
		kerr.UnknownTopicOrPartition: 1, kerr.RequestTimedOut: 1, kerr.GroupAuthorizationFailed: 1,
	} {
		synctest.Test(t, func(t *testing.T) {
			c, tries := &Client{Target: Target{Timeout: time.Second}}, 0
			err := c.Retry(t.Context(), func(context.Context) error {
				if tries++; tries == 3 {
					return nil
				}
				return groupError("describe", "g", code)
			})
			if tries != wantTries || (err == nil) != (tries == 3) {
				t.Errorf("%s: %d tries ended with %v", code.Message, tries, err)
			}
		})
	}
}

func TestARetryThatTimesOutNamesTheRefusal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, first := &Client{Target: Target{Timeout: time.Second}}, true
		err := c.Retry(t.Context(), func(ctx context.Context) error {
			if first {
				first = false
				return groupError("describe", "g", kerr.CoordinatorNotAvailable)
			}
			<-ctx.Done()
			return ctx.Err()
		})
		if !strings.Contains(err.Error(), "COORDINATOR_NOT_AVAILABLE") {
			t.Errorf("got %v", err)
		}
	})
}
