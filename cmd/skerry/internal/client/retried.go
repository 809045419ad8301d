package client

import (
	"context"
	"errors"
	"net"
	"regexp"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// longestBackoff is the most that the Kafka client waits between two tries.
const longestBackoff = 5 * time.Second

// These find a batch's outcome in the Kafka client's summary of a Produce response.
var (
	retriedBatch = regexp.MustCompile(`retrying@[-\d,]+\(([A-Z_]+):`)
	storedBatch  = regexp.MustCompile(`\{\d+=>\d+\}`)
)

// A retryLog remembers the last refusal that the Kafka client retried by itself, so that a timeout can name its cause.
// The client tells that only to its logger.
type retryLog struct {
	last atomic.Pointer[retriedRefusal]
}

type retriedRefusal struct {
	code *kerr.Error
	at   time.Time
}

func (*retryLog) Level() kgo.LogLevel { return kgo.LogLevelDebug }

func (l *retryLog) Log(_ kgo.LogLevel, message string, keysAndValues ...any) {
	for i := 1; i < len(keysAndValues); i += 2 {
		switch value := keysAndValues[i].(type) {
		case error:
			l.noteError(value)
		case string:
			if message == "produced" && keysAndValues[i-1] == "to" {
				l.noteProduced(value)
			}
		}
	}
}

func (l *retryLog) noteError(err error) {
	code, refused := errors.AsType[*kerr.Error](err)
	network, isNetwork := errors.AsType[*net.OpError](err)
	switch {
	case refused && code.Retriable:
		l.last.Store(&retriedRefusal{code, time.Now()})
	case isNetwork && network.Op == "dial" && !isTimeout(err) && !errors.Is(err, context.Canceled):
		l.last.Store(nil) // The broker has gone since.
	}
}

func (l *retryLog) noteProduced(summary string) {
	if match := retriedBatch.FindStringSubmatch(summary); match != nil {
		l.noteError(codeNamed(match[1]))
	} else if storedBatch.MatchString(summary) {
		l.last.Store(nil)
	}
}

// codeNamed returns nil for a name that is not known.
func codeNamed(name string) error {
	for number := int16(1); number < 1<<10; number++ {
		if code := kerr.TypedErrorForCode(number); code.Message == name {
			return code
		}
	}
	return nil
}

// LastingRefusal returns the refusal that the Kafka client is retrying, or nil if there is none.
func (c *Client) LastingRefusal() error {
	if last := c.retries.last.Load(); last != nil && time.Since(last.at) <= c.Timeout+longestBackoff {
		return refusal(last.code, "")
	}
	return nil
}
