// Package preflight tries what a broker would connect to, without starting the broker.
package preflight

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"time"

	"skerry/internal/broker"
	"skerry/internal/broker/exposure"
	"skerry/internal/config"
	"skerry/internal/datadir"
	"skerry/internal/forward"
	"skerry/storage"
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

// Try connects to the bucket and to each upstream as a broker with this configuration would.
// It leaves the data directory alone and fences nobody, so it is safe beside a running broker.
// With guardACLs, it also checks that a read-only broker would not expose what its site protects.
func Try(ctx context.Context, origin config.Origin, guardACLs bool) ([]Trial, error) {
	cfg, err := origin.Load()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, trialTimeout)
	defer cancel()
	var topics []string
	for _, topic := range cfg.Topics {
		topics = append(topics, topic.Name)
	}
	trials := make([]Trial, len(cfg.Forwards))
	var trying sync.WaitGroup
	for i, section := range cfg.Forwards {
		trying.Go(func() {
			err := forward.Try(ctx, section, cfg.Site, topics)
			trials[i] = Trial{"Forward " + section.Name, strings.Join(section.Brokers, ", ") + " answers", err}
		})
	}
	var bucket []Trial
	if t := cfg.Tiering; t != nil {
		found, err := tryBucket(ctx, cfg, origin.ReadOnly, guardACLs)
		bucket = []Trial{{"Bucket " + t.Endpoint + "/" + t.Bucket, found, err}}
	}
	trying.Wait()
	return append(bucket, trials...), nil
}

func tryBucket(ctx context.Context, cfg *config.Config, readOnly, guardACLs bool) (string, error) {
	node, err := broker.NewNode(cfg, slog.New(slog.DiscardHandler))
	if err != nil {
		return "", err
	}
	defer node.Close()
	if !readOnly {
		return node.Bucket.Try(ctx, cfg.Site)
	}
	found, err := node.Bucket.TryReading(ctx, cfg.Site)
	exposed := exposure.Listeners(cfg)
	if err != nil || !guardACLs || len(exposed) == 0 {
		return found, err
	}
	reason, err := exposure.Objection(ctx, node.Bucket, cfg.Site)
	if reason != "" {
		err = exposure.Error(exposed, reason)
	}
	return found, err
}

// CheckExposure refuses a read-only broker that could serve the network without its site's ACLs. It connects to
// nothing.
func CheckExposure(origin config.Origin, guardACLs bool) error {
	cfg, err := origin.Load()
	if err != nil {
		return err
	}
	if exposed := exposure.Listeners(cfg); origin.ReadOnly && guardACLs && len(exposed) > 0 {
		return exposure.Error(exposed, "only --connect can tell whether those are on")
	}
	return nil
}

// CheckBudget refuses a disk_budget that is too small for the data directory, if there is one that can be read.
func CheckBudget(cfg *config.Config) error {
	return datadir.CheckBudget(cfg.DiskBudget, storage.LeastBudgetOf(cfg.DataDir))
}
