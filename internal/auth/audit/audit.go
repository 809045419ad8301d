// Package audit counts logins, and logs those that fail.
package audit

import (
	"cmp"
	"log/slog"
	"maps"
	"sync"

	"golang.org/x/time/rate"
)

// The methods of logging in that are not SASL mechanisms.
const (
	TLS   = "TLS"
	Admin = "admin"
)

// Strangers can fail at will, and must not fill the disk with the news.
const (
	linesPerSecond = 1
	linesAtOnce    = 30
	maxTextBytes   = 255
)

// Count is the logins by one method.
type Count struct{ Succeeded, Failed uint64 }

// Logins is safe for concurrent use.
type Logins struct {
	log   *slog.Logger
	lines *rate.Limiter

	mu       sync.Mutex
	counts   map[string]Count
	unlogged int
}

// NewLogins starts counting, with the given methods at zero.
func NewLogins(log *slog.Logger, methods []string) *Logins {
	l := &Logins{log: log, lines: rate.NewLimiter(linesPerSecond, linesAtOnce), counts: map[string]Count{}}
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
	skipped, due := l.unlogged, l.lines.Allow()
	if l.unlogged++; due {
		l.unlogged = 0
	}
	l.mu.Unlock()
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
