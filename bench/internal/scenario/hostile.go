package scenario

import (
	"context"
	"crypto/tls"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"skerry/bench/internal/report"
	"skerry/internal/auth/certs"
	"skerry/internal/testkit/certstest"
	"skerry/internal/testkit/launch"
	"skerry/internal/testkit/swarm"
)

const (
	swarmConnections = 1000
	// goodClientTimeout is Kafka's default delivery.timeout.ms.
	goodClientTimeout = 2 * time.Minute
)

// A swarmCase is a swarm of bad clients against a new broker, whose memory for recent records is already full.
type swarmCase struct {
	kinds    []swarm.Kind
	overTLS  bool
	multiple float64 // of the run's duration
}

// hostile has one round, since its figures are the worst that were seen.
func (b *bench) hostile(ctx context.Context) error {
	if len(b.selected(report.Skerry)) == 0 {
		return nil
	}
	var alone []swarmCase
	for _, kind := range slices.Concat(swarm.Hostile, swarm.StateGrowers) {
		alone = append(alone, swarmCase{[]swarm.Kind{kind}, true, 2}) // TLS takes the most memory
	}
	if b.SkipWarmUp {
		alone = alone[len(alone)-1:]
	}
	ordinary := []swarm.Kind{swarm.Ordinary}
	for _, row := range []struct {
		peak, wait report.Figure
		cases      []swarmCase
	}{
		{report.OrdinaryPeak, report.OrdinaryWait, []swarmCase{{ordinary, false, 2}, {ordinary, true, 2}}},
		{report.HostilePeak, report.HostileWait, []swarmCase{{swarm.Hostile, false, 6}}},
		{report.HostileTLSPeak, report.HostileTLSWait, []swarmCase{{swarm.Hostile, true, 6}}},
		{report.OneKindPeak, report.OneKindWait, alone},
	} {
		var peak int64
		var wait time.Duration
		var heaviest, slowestIn swarmCase
		for _, s := range row.cases {
			resident, slowest, err := b.runSwarm(ctx, s)
			if err != nil {
				return fmt.Errorf("%s: %w", s, err)
			}
			b.logf("%s: peak %.0f MiB, slowest round %s", s, mebibytes(resident), slowest.Round(time.Millisecond))
			if resident > peak {
				peak, heaviest = resident, s
			}
			if slowest > wait {
				wait, slowestIn = slowest, s
			}
		}
		if row.peak == report.OneKindPeak {
			b.note("The worst kind of hostile client was %q for memory, and %q for the good client's round.",
				heaviest, slowestIn)
		}
		b.results.Add(row.peak, report.Skerry, mebibytes(peak))
		b.results.Add(row.wait, report.Skerry, wait.Seconds())
	}
	return nil
}

func (s swarmCase) String() string {
	name := s.kinds[0].Name
	if len(s.kinds) > 1 {
		name = "all kinds"
	}
	if s.overTLS {
		name += " over TLS"
	}
	return name
}

// runSwarm returns the broker's peak memory, and the slowest round of a well-behaved client.
func (b *bench) runSwarm(ctx context.Context, s swarmCase) (peak int64, slowest time.Duration, err error) {
	br, target, err := b.launchForSwarm(ctx, s.overTLS)
	if err != nil {
		return 0, 0, err
	}
	defer b.discard(br)
	goodClient, err := swarm.NewGoodClient(target)
	if err != nil {
		return 0, 0, err
	}
	defer goodClient.Close()
	// The good client goes first, since a broker at its limit on producers refuses new ones.
	if _, err := goodClient.Round(ctx); err != nil {
		return 0, 0, br.withLog(err)
	}
	defer swarm.Start(ctx, target, swarmConnections, s.kinds...).Stop()
	defer br.Kill() // first, or each TLS client whose socket is full would take 5 s to say goodbye
	length := time.Duration(s.multiple * float64(b.Duration))
	ctx, cancel := context.WithTimeout(ctx, length+goodClientTimeout)
	defer cancel()
	for began := time.Now(); time.Since(began) < length; time.Sleep(50 * time.Millisecond) {
		took, err := goodClient.Round(ctx)
		if err != nil {
			return 0, 0, br.withLog(err)
		}
		slowest = max(slowest, took)
	}
	peak, err = br.process().PeakResident()
	return peak, slowest, err
}

func (b *bench) launchForSwarm(ctx context.Context, overTLS bool) (br *broker, target swarm.Target, err error) {
	br = &broker{owner: report.Skerry, born: time.Now()}
	if br.dir, err = os.MkdirTemp(b.dir, "swarm-"); err != nil {
		return nil, target, err
	}
	files := certstest.NewAuthority(br.dir, "ca").Issue("broker")
	br.Broker, err = launch.Skerry(ctx, launch.SkerryOptions{
		Binary: b.Binary, Dir: br.dir, Config: b.Config,
		Listeners: []launch.Listener{{Name: tlsListener, TLS: certs.Files{Cert: files.Cert, Key: files.Key}}},
	})
	if err != nil {
		return nil, target, err
	}
	b.brokers = append(b.brokers, br)
	target.Addr = br.Addr
	if overTLS {
		trusted, err := certs.Files{CA: filepath.Join(br.dir, "ca.pem")}.Load()
		if err != nil {
			return nil, target, err
		}
		target = swarm.Target{
			Addr: br.Addrs[tlsListener], TLS: &tls.Config{RootCAs: trusted.CAs, MinVersion: tls.VersionTLS13},
		}
	}
	return br, target, swarm.Prepare(ctx, target)
}
