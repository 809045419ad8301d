package client

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/base/retry"
)

const retryPause = 100 * time.Millisecond

// notRetried are the codes that Kafka calls retriable, and that a command reports at once.
// A topic is more likely misspelt than new, and a change that timed out may have been made.
var notRetried = []*kerr.Error{
	kerr.UnknownTopicOrPartition, kerr.UnknownTopicID, kerr.RequestTimedOut, kerr.CorruptMessage,
	kerr.KafkaStorageError,
}

// IsRetriable reports whether the broker asks to be tried again, as while a coordinator or a leader starts.
func IsRetriable(err error) bool {
	code, refused := errors.AsType[*kerr.Error](err)
	if worded, is := errors.AsType[*refusalError](err); is {
		code, refused = worded.code, true
	}
	return refused && code.Retriable && !slices.Contains(notRetried, code)
}

// Retry runs work again while it fails with a retriable error. After the timeout it returns the last error. The Kafka
// client retries a lost connection by itself, but not an error in one part of a response.
func (c *Client) Retry(ctx context.Context, work func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	var refused error
	for {
		err := work(ctx)
		if refused != nil && isTimeout(err) {
			return refused
		}
		if !IsRetriable(err) {
			return err
		}
		refused = err
		if retry.Sleep(ctx, retryPause) != nil {
			return refused
		}
	}
}
