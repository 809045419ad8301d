// Package exposure keeps a read-only broker from serving to the network what its site protects with ACLs.
//
// A read-only broker serves another box's bucket, and does not have the ACLs that the other box declares in its
// configuration. Unless the read-only broker has ACLs of its own, its listeners that are not on loopback therefore
// refuse clients until the bucket says that the site has ACLs off.
package exposure

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"skerry/internal/config"
	"skerry/internal/health"
	"skerry/tiering"
)

const pollInterval = 10 * time.Second

// Listeners returns the addresses on which a read-only broker would let the network read everything.
func Listeners(cfg *config.Config) (addresses []string) {
	if cfg.Access.On && !cfg.Kafka.Access.AllowIfNoACL {
		return nil
	}
	for _, l := range cfg.Listeners {
		if host, _, _ := net.SplitHostPort(l.Address); !config.IsLoopbackHost(host) {
			addresses = append(addresses, l.Address)
		}
	}
	return addresses
}

// Objection returns why the listeners must refuse clients, or nothing if the site has ACLs off.
// A site that has not said may have ACLs on, since those in its configuration leave no trace in the bucket.
func Objection(ctx context.Context, bucket *tiering.Client, site string) (reason string, err error) {
	on, known, err := bucket.SiteACLs(ctx, site)
	switch {
	case err != nil:
		return "", err
	case !known:
		return "the site has not said whether those are on, which it does once it runs this release", nil
	case on:
		return "the site has those on", nil
	}
	return "", nil
}

// Error words an objection for a command that checks a configuration.
func Error(listeners []string, reason string) error {
	return fmt.Errorf("clients of %s would read without the site's ACLs, and %s. %s",
		strings.Join(listeners, ", "), reason, health.OpenListenersAdvice)
}

// A Guard knows whether the exposed listeners must refuse clients. The zero Guard guards no listener.
type Guard struct {
	listeners []string
	objection atomic.Pointer[string] // nil while clients are served
}

// Follow starts with the listeners refusing clients, and asks the bucket until stop is called.
// The last answer stands while the bucket cannot be reached.
func (g *Guard) Follow(
	listeners []string, bucket *tiering.Client, site func() string, interval time.Duration, log *slog.Logger,
) (stop func()) {
	g.listeners = listeners
	g.objection.Store(new("the bucket has not yet said whether those are on"))
	ctx, cancel := context.WithCancel(context.Background())
	var following sync.WaitGroup
	following.Go(func() {
		for ticks := time.Tick(min(pollInterval, interval)); ctx.Err() == nil; {
			if reason, err := Objection(ctx, bucket, site()); err == nil {
				g.setObjection(reason, log)
			}
			select {
			case <-ticks:
			case <-ctx.Done():
			}
		}
	})
	return func() { cancel(); following.Wait() }
}

func (g *Guard) setObjection(reason string, log *slog.Logger) {
	if reason == "" {
		g.objection.Store(nil)
	} else if before := g.objection.Swap(&reason); before == nil || *before != reason {
		log.Error("refusing clients from the network, who would read without the site's ACLs",
			"listeners", g.listeners, "reason", reason, "advice", health.OpenListenersAdvice)
	}
}

// Guards reports whether a listener is one of the exposed ones.
func (g *Guard) Guards(address string) bool { return slices.Contains(g.listeners, address) }

// Refusing reports whether the exposed listeners must refuse clients now.
func (g *Guard) Refusing() bool { return g.objection.Load() != nil }

// Report returns nil unless the listeners are refusing clients.
func (g *Guard) Report() *health.ClosedListeners {
	if reason := g.objection.Load(); reason != nil {
		return &health.ClosedListeners{Addresses: g.listeners, Reason: *reason}
	}
	return nil
}
