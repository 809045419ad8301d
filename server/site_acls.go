package server

import (
	"context"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"skerry/internal/config"
	"skerry/internal/health"
	"skerry/server/internal/conn"
)

const siteACLsInterval = 10 * time.Second

// siteACLs keeps a read-only broker from serving to the network what its site protects with ACLs.
type siteACLs struct {
	// exposed has the listeners that it guards. It is empty in any other broker.
	exposed []string
	// closed is why they refuse clients, or nil.
	closed atomic.Pointer[string]
}

// exposedListeners lists those on which a read-only broker would let the network read everything.
func exposedListeners(cfg *config.Config, options Options) (addresses []string) {
	ownACLs := cfg.Access.On && !cfg.Kafka.Access.AllowIfNoACL
	if !options.ReadOnly || options.IgnoreSiteACLs || ownACLs {
		return nil
	}
	for _, l := range cfg.Listeners {
		if host, _, _ := net.SplitHostPort(l.Address); !config.IsLoopbackHost(host) {
			addresses = append(addresses, l.Address)
		}
	}
	return addresses
}

func (s *siteACLs) report() *health.ClosedListeners {
	if reason := s.closed.Load(); reason != nil {
		return &health.ClosedListeners{Addresses: s.exposed, Reason: *reason}
	}
	return nil
}

// followSiteACLs starts with the listeners closed, and keeps the last answer through an outage.
func (b *Broker) followSiteACLs() error {
	s := &b.siteACLs
	if s.exposed = exposedListeners(b.cfg, b.options); len(s.exposed) == 0 {
		return nil
	}
	s.closed.Store(new("the bucket has not yet said whether those are on"))
	ctx, cancel := context.WithCancel(context.Background())
	var following sync.WaitGroup
	b.onStop(func() { cancel(); following.Wait() })
	following.Go(func() {
		for ticks := time.Tick(min(siteACLsInterval, b.cfg.Tiering.UploadInterval)); ctx.Err() == nil; {
			if reason, err := b.siteACLsObjection(ctx, b.tier.Site()); err == nil {
				b.closeExposed(reason)
			}
			select {
			case <-ticks:
			case <-ctx.Done():
			}
		}
	})
	return nil
}

// closeExposed opens the listeners if there is no reason.
func (b *Broker) closeExposed(reason string) {
	s := &b.siteACLs
	if reason == "" {
		s.closed.Store(nil)
	} else if before := s.closed.Swap(&reason); before == nil || *before != reason {
		b.log.Error("refusing clients from the network, who would read without the site's ACLs",
			"listeners", s.exposed, "reason", reason, "advice", health.OpenListenersAdvice)
	}
}

// siteACLsObjection returns nothing if the site has ACLs off. One that has not said may have them on,
// since those that its configuration declares leave no trace in the bucket.
func (b *Broker) siteACLsObjection(ctx context.Context, site string) (string, error) {
	switch on, known, err := b.tier.SiteACLs(ctx, site); {
	case err != nil:
		return "", err
	case !known:
		return "the site has not said whether those are on, which it does once it runs this release", nil
	case on:
		return "the site has those on", nil
	}
	return "", nil
}

// guard has the connections of an exposed listener end at their next request while it is closed.
func (s *siteACLs) guard(address string, h conn.Handler) conn.Handler {
	if !slices.Contains(s.exposed, address) {
		return h
	}
	return guardedHandler{h, s}
}

type guardedHandler struct {
	conn.Handler
	site *siteACLs
}

func (h guardedHandler) Accept(key, version int16, size int) (whole bool, err error) {
	if h.site.closed.Load() != nil {
		return false, conn.ErrRefused
	}
	return h.Handler.Accept(key, version, size)
}

func (h guardedHandler) Close() error {
	if closer, ok := h.Handler.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}
