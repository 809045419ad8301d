package client

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"time"

	"skerry/internal/base/rebalance"
	"skerry/internal/health"
)

// rebalancesTimeout is short because the rest of the command's output waits for it.
const rebalancesTimeout = 2 * time.Second

var errOtherGroups = errors.New("the admin port does not know this group; is it another broker's?")

// Report asks the admin port how the broker is doing.
func (t Target) Report(ctx context.Context) (*health.Report, error) {
	var report health.Report
	switch err := t.askAdmin(ctx, "/api/status", &report, nil); {
	case err != nil:
		return nil, err
	case report.Version > health.Version:
		return nil, errors.New("the broker is newer than this command; use its own `skerry`")
	case report.Version < health.Version:
		return nil, errors.New("what answered is not a broker's admin port; use the address under [admin]")
	}
	return &report, nil
}

// Trace asks the admin port where a record is.
func (t Target) Trace(ctx context.Context, topic string, partition int32, offset int64) (*health.Trace, error) {
	var trace health.Trace
	query := url.Values{"topic": {topic}, "partition": {fmt.Sprint(partition)}, "offset": {fmt.Sprint(offset)}}
	missing := fmt.Errorf("there is no partition %d of topic %q; see `skerry topic list`", partition, topic)
	err := t.askAdmin(ctx, "/api/trace?"+query.Encode(), &trace, missing)
	if err == nil {
		return &trace, nil
	}
	if _, unwell := t.Report(ctx); unwell != nil {
		return nil, unwell
	}
	if errors.Is(err, missing) {
		return nil, err
	}
	return nil, fmt.Errorf(
		"the broker did not find the record within %v; if it is in the bucket, try again or raise --timeout", t.Timeout)
}

// Rebalances asks the admin port why a group has rebalanced, which no Kafka API tells.
func (c *Client) Rebalances(ctx context.Context, group string) ([]rebalance.Rebalance, error) {
	brief := c.Target
	brief.Timeout = min(c.Timeout, rebalancesTimeout)
	var report rebalance.Report
	err := brief.askRunningBroker(ctx, "/api/rebalances?"+url.Values{"group": {group}}.Encode(), &report,
		errOtherGroups)
	return report.Rebalances, err
}

// Queues asks the admin port for the share groups, as no Kafka API tells what is in flight or delayed.
func (c *Client) Queues(ctx context.Context) (queues []health.Queue, err error) {
	err = c.askRunningBroker(ctx, "/api/queues", &queues, nil)
	return queues, err
}

// Queue is Queues for one, with its partitions.
func (c *Client) Queue(ctx context.Context, name string) (queue health.QueueDetail, err error) {
	err = c.askRunningBroker(ctx, "/api/queue?"+url.Values{"name": {name}}.Encode(), &queue, errOtherGroups)
	return queue, err
}

// askRunningBroker is askAdmin for a broker that is known to be running.
func (t Target) askRunningBroker(ctx context.Context, path string, into any, missing error) error {
	err := t.askAdmin(ctx, path, into, missing)
	if absent, ok := errors.AsType[*NoLocalBrokerError](err); ok {
		return fmt.Errorf("no admin port answers at %s; pass --admin HOST:PORT", absent.Address)
	}
	return err
}
