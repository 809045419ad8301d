package server

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"skerry/internal/forward"
	"skerry/internal/health"
)

// trialTimeout ends the trial of a server that takes connections and does not answer.
const trialTimeout = time.Minute

// Trial is how an attempt to use the bucket or an upstream went.
type Trial struct {
	Target string
	// Found says what works, unless there is an Err.
	Found string
	Err   error
}

// Try connects to the bucket and to each upstream as a broker with these options would.
// It leaves the data directory alone and fences nobody, so it is safe beside a running broker.
func Try(ctx context.Context, options Options) ([]Trial, error) {
	b, err := newBroker(options)
	if err != nil {
		return nil, err
	}
	defer b.Close()
	ctx, cancel := context.WithTimeout(ctx, trialTimeout)
	defer cancel()
	var topics []string
	for _, topic := range b.cfg.Topics {
		topics = append(topics, topic.Name)
	}
	trials := make([]Trial, len(b.cfg.Forwards))
	var trying sync.WaitGroup
	for i, section := range b.cfg.Forwards {
		trying.Go(func() {
			err := forward.Try(ctx, section, b.cfg.Site, topics)
			trials[i] = Trial{"Forward " + section.Name, strings.Join(section.Brokers, ", ") + " answers", err}
		})
	}
	var bucket []Trial
	if t := b.cfg.Tiering; t != nil {
		found, err := b.tryBucket(ctx)
		bucket = []Trial{{"Bucket " + t.Endpoint + "/" + t.Bucket, found, err}}
	}
	trying.Wait()
	return append(bucket, trials...), nil
}

func (b *Broker) tryBucket(ctx context.Context) (string, error) {
	if err := inOrder(b.openUplink, b.openTier); err != nil {
		return "", err
	}
	if !b.options.ReadOnly {
		return b.tier.Try(ctx, b.cfg.Site)
	}
	found, err := b.tier.TryReading(ctx, b.cfg.Site)
	exposed := exposedListeners(b.cfg, b.options)
	if err != nil || len(exposed) == 0 {
		return found, err
	}
	reason, err := b.siteACLsObjection(ctx, b.cfg.Site)
	if reason != "" {
		err = exposureError(exposed, reason)
	}
	return found, err
}

// CheckExposure refuses a read-only broker that could serve the network without its site's ACLs. It connects to nothing.
func CheckExposure(options Options) error {
	cfg, err := options.load()
	if err != nil {
		return err
	}
	if exposed := exposedListeners(cfg, options); len(exposed) > 0 {
		return exposureError(exposed, "only --connect can tell whether those are on")
	}
	return nil
}

func exposureError(listeners []string, reason string) error {
	return fmt.Errorf("clients of %s would read without the site's ACLs, and %s. %s",
		strings.Join(listeners, ", "), reason, health.OpenListenersAdvice)
}
