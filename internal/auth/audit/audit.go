// Package audit counts logins by method, and logs those that fail, at a limited rate. Kafka's listeners and the admin
// port share one [Logins].
package audit

import (
	"cmp"
	"log/slog"
	"maps"
	"sync"
	"time"

	"skerry/internal/base/loglimit"
)

// The methods of logging in that are not SASL mechanisms.
const (
	TLS   = "TLS"
	Admin = "admin"
)

// Anybody can fail to log in at will, so the log takes a burst of failures, and then one in each interval.
const (
	logBurst     = 30
	logInterval  = time.Second
	maxTextBytes = 255
)

// Count is the logins by one method.
type Count struct{ Succeeded, Failed uint64 }

// Logins counts logins. It is safe for concurrent use.
type Logins struct {
	log   *slog.Logger
	lines loglimit.Limiter

	mu     sync.Mutex
	counts map[string]Count
}

// NewLogins starts counting, with the given methods at zero.
func NewLogins(log *slog.Logger, methods []string) *Logins {
	l := &Logins{log: log, lines: loglimit.Limiter{Interval: logInterval, Burst: logBurst}, counts: map[string]Count{}}
	for _, method := range methods {
		l.counts[method] = Count{}
	}
	return l
}

// Succeeded counts a login. The method must not be text from a client.
func (l *Logins) Succeeded(method string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	count := l.counts[method]
	count.Succeeded++
	l.counts[method] = count
}

// Failed counts and logs a refusal. The user is empty if the client named none.
func (l *Logins) Failed(method, host, user string, cause error) {
	l.mu.Lock()
	count := l.counts[method]
	count.Failed++
	l.counts[method] = count
	l.mu.Unlock()
	skipped, due := l.lines.AllowAt(time.Now())
	if !due {
		return
	}
	clip := func(text string) string { return text[:min(len(text), maxTextBytes)] }
	log := l.log.With("method", method, "client", host, "user", cmp.Or(clip(user), "-"), "cause", clip(cause.Error()))
	if skipped > 0 {
		log = log.With("earlier_not_logged", skipped)
	}
	log.Warn("authentication failed")
}

// Counts returns the logins so far, by method.
func (l *Logins) Counts() map[string]Count {
	l.mu.Lock()
	defer l.mu.Unlock()
	return maps.Clone(l.counts)
}
