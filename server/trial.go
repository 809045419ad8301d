package server

import (
	"context"
	"strings"
	"sync"
	"time"

	"skerry/internal/broker/exposure"
	"skerry/internal/forward"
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
	if err := b.openNode(); err != nil {
		return "", err
	}
	if !b.options.ReadOnly {
		return b.node.Bucket.Try(ctx, b.cfg.Site)
	}
	found, err := b.node.Bucket.TryReading(ctx, b.cfg.Site)
	exposed := b.options.exposedListeners(b.cfg)
	if err != nil || len(exposed) == 0 {
		return found, err
	}
	reason, err := exposure.Objection(ctx, b.node.Bucket, b.cfg.Site)
	if reason != "" {
		err = exposure.Error(exposed, reason)
	}
	return found, err
}

// CheckExposure refuses a read-only broker that could serve the network without its site's ACLs. It connects to nothing.
func CheckExposure(options Options) error {
	cfg, err := options.load()
	if err != nil {
		return err
	}
	if exposed := options.exposedListeners(cfg); len(exposed) > 0 {
		return exposure.Error(exposed, "only --connect can tell whether those are on")
	}
	return nil
}
