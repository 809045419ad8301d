package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"syscall"

	"skerry/internal/config"
	"skerry/internal/health"
)

// NoLocalBrokerError says that nothing listens at an admin port on this box.
type NoLocalBrokerError struct{ Address string }

func (e *NoLocalBrokerError) Error() string {
	return fmt.Sprintf("no broker answers at %s; start one with `skerry serve`, or pass --admin HOST:PORT", e.Address)
}

// Report asks the admin port how the broker is doing.
func (t Target) Report(ctx context.Context) (*health.Report, error) {
	address, err := t.findAdmin()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, t.Timeout)
	defer cancel()
	var report health.Report
	err = t.AskAdmin(ctx, address, "/api/status", &report)
	_, hostPort := splitScheme(address)
	host, _, _ := net.SplitHostPort(hostPort)
	switch _, refused := errors.AsType[*AdminRefusedError](err); {
	case err == nil && report.Version == health.Version:
		return &report, nil
	case err == nil && report.Version > health.Version:
		return nil, fmt.Errorf("the broker at %s is newer than this command; use its own `skerry`", address)
	case refused:
		return nil, err
	case errors.Is(err, syscall.ECONNREFUSED) && config.IsLoopbackHost(host):
		return nil, &NoLocalBrokerError{address}
	case isTimeout(err):
		return nil, fmt.Errorf("nothing came from %s within %v; the broker may be starting, paused or stuck, and its log may say which", address, t.Timeout)
	}
	if network, isNetwork := errors.AsType[*net.OpError](err); isNetwork && network.Op == "dial" {
		return nil, fmt.Errorf("no broker answers at %s: %w", address, network.Err)
	}
	return nil, cmp.Or(ctx.Err(), fmt.Errorf("what listens at %s is not a broker's admin port; use the address under [admin]", address))
}

// Trace asks the admin port where a record is.
func (t Target) Trace(ctx context.Context, topic string, partition int32, offset int64) (*health.Trace, error) {
	address, err := t.findAdmin()
	if err != nil {
		return nil, err
	}
	asking, cancel := context.WithTimeout(ctx, t.Timeout)
	defer cancel()
	var trace health.Trace
	query := url.Values{"topic": {topic}, "partition": {fmt.Sprint(partition)}, "offset": {fmt.Sprint(offset)}}
	if err = t.AskAdmin(asking, address, "/api/trace?"+query.Encode(), &trace); err == nil {
		return &trace, nil
	}
	if _, unwell := t.Report(ctx); unwell != nil {
		return nil, unwell
	}
	if errors.Is(err, ErrNotThere) {
		return nil, fmt.Errorf("there is no partition %d of topic %q; see `skerry topic list`", partition, topic)
	}
	return nil, fmt.Errorf("the broker did not find the record within %v; if it is in the bucket, try again or raise --timeout", t.Timeout)
}

func (t Target) findAdmin() (address string, err error) {
	var broker string
	if cmp.Or(t.Admin, os.Getenv("SKERRY_ADMIN")) == "" {
		if broker, _, _, err = t.resolve(); err != nil {
			return "", err
		}
	}
	return t.adminAddress(broker)
}
