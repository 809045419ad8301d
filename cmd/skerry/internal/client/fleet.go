package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"skerry/internal/health"
)

const fleetFetchBytes = 4 << 20

// Sites returns each site's latest report to this cluster, the worst first.
func (c *Client) Sites(ctx context.Context, now time.Time, silentAfter time.Duration) ([]health.Site, error) {
	latest, err := c.latestByKey(ctx, health.FleetTopic)
	if errors.Is(err, ErrNoTopic) || err == nil && len(latest) == 0 {
		return nil, fmt.Errorf(
			"no site has reported to %s; set report_status = true in the sites' [[forward]] sections", c.address)
	} else if err != nil {
		return nil, err
	}
	var sites []health.Site
	for name, r := range latest {
		report := new(health.Report)
		if json.Unmarshal(r.Value, report) != nil || report.Version != health.Version {
			report = nil
		}
		sites = append(sites, health.NewSite(name, report, r.Timestamp, now, silentAfter))
	}
	health.SortSites(sites)
	return sites, nil
}

// latestByKey reads a topic to its present end, and returns what compaction would leave.
func (c *Client) latestByKey(ctx context.Context, name string) (map[string]*kgo.Record, error) {
	planning, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	topic, err := c.topic(planning, "read", name)
	if err != nil {
		return nil, err
	}
	spans, err := c.Spans(planning, []string{name}, Earliest, "")
	if err != nil {
		return nil, err
	}
	latest := map[string]*kgo.Record{}
	for p, span := range spans {
		for span.Next < span.End {
			records, next, err := c.fetch(ctx, topic, p.Partition, span.Next, fleetFetchBytes)
			if err != nil {
				return nil, topicError("read", name, err, "")
			}
			for _, r := range records {
				latest[string(r.Key)] = r
				if r.Value == nil {
					delete(latest, string(r.Key))
				}
			}
			if next <= span.Next {
				break
			}
			span.Next = next
		}
	}
	return latest, nil
}
