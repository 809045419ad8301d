package scenario

import (
	"context"
	"crypto/tls"
	"path/filepath"
	"slices"

	"skerry/bench/internal/host"
	"skerry/bench/internal/load"
	"skerry/bench/internal/report"
	"skerry/internal/auth/certs"
	"skerry/internal/testkit/certstest"
	"skerry/internal/testkit/launch"
)

const (
	tlsListener = "tls"
	// tlsCipher is Skerry's choice. Kafka's own, with a longer key, would cost it more.
	tlsCipher = "TLS_AES_128_GCM_SHA256"
	// tlsShare of Bulk's bytes make a trial, and Kafka warms up for several trials.
	tlsShare              = 0.5
	tlsWarmUp warmUpShare = 4
)

// listenersFor gives a TLS listener to the brokers that stand for the whole run, if it has that scenario.
func (b *bench) listenersFor(c report.Contender, dir string) []launch.Listener {
	if !slices.Contains(b.Scenarios, "tls") || b.broker(c) != nil {
		return nil
	}
	dir, _ = filepath.Abs(dir) // the broker runs in another directory
	files := certstest.NewAuthority(dir, "ca").Issue("broker")
	return []launch.Listener{{Name: tlsListener, TLS: certs.Files{Cert: files.Cert, Key: files.Key}}}
}

// overTLS runs Bulk and a cached replay. Only CPU is reported, because the relay sets the pace.
func (b *bench) overTLS(ctx context.Context) error {
	return b.runTrials(ctx, b.selected(withoutFsync...), tlsWarmUp, func(t *trial) error {
		trusted, err := certs.Files{CA: filepath.Join(t.broker.dir, "ca.pem")}.Load()
		if err != nil {
			return err
		}
		topic, err := t.newTopic(ctx, t.broker, t.contender, bulkShape.Partitions)
		if err != nil {
			return err
		}
		config := &tls.Config{RootCAs: trusted.CAs, MinVersion: tls.VersionTLS13, DynamicRecordSizingDisabled: true}
		err = load.OverTLS(ctx, t.broker.Addrs[tlsListener], config, func(addr string) error {
			topic.Addr = addr
			return t.runTLS(ctx, topic)
		})
		if err != nil {
			return err
		}
		return t.deleteTopics(ctx)
	})
}

func (t *trial) runTLS(ctx context.Context, topic load.Topic) error {
	limit := load.Limit{Bytes: int64(float64(t.BulkBytes) * tlsShare * t.scale)}
	receipt, spent, err := t.saturate(ctx, report.TLSProduceCPU, topic, bulkShape, limit)
	if err != nil {
		return err
	}
	t.record(report.TLSProduceCPU, secondsPerGB(spent.cpu, receipt.Bytes))
	if err := host.Preload(t.broker.DataDir); err != nil {
		return err
	}
	spent, err = t.measure(ctx, report.TLSFetchCPU, t.Duration, func() error { return receipt.ReadBack(ctx) })
	if err != nil {
		return err
	}
	t.record(report.TLSFetchCPU, secondsPerGB(spent.cpu, receipt.Bytes))
	return nil
}
