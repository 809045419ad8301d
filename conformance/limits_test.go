//go:build conformance

package conformance

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sys/unix"

	"skerry/internal/auth/certs"
	"skerry/internal/testkit/certstest"
	"skerry/internal/testkit/launch"
	"skerry/internal/testkit/swarm"
)

// startForSwarm returns a prepared broker's plain or TLS listener.
func startForSwarm(t *testing.T, overTLS bool) swarm.Target {
	t.Helper()
	dir := t.TempDir()
	files := certstest.NewAuthority(dir, "ca").Issue("broker")
	b := startSkerry(t, "", launch.Listener{Name: "tls", TLS: certs.Files{Cert: files.Cert, Key: files.Key}})
	target := swarm.Target{Addr: b.Addr}
	if overTLS {
		trusted, err := certs.Files{CA: filepath.Join(dir, "ca.pem")}.Load()
		check(t, err)
		target = swarm.Target{Addr: b.Addrs["tls"], TLS: &tls.Config{RootCAs: trusted.CAs}}
	}
	check(t, swarm.Prepare(stepContext(t), target))
	return target
}

// The benchmark's `hostile` scenario measures the memory.
func TestAGoodClientWorksAmongAThousandBadOnes(t *testing.T) {
	for name, overTLS := range map[string]bool{"plain": false, "TLS": true} {
		t.Run(name, func(t *testing.T) {
			target := startForSwarm(t, overTLS)
			goodClient, err := swarm.NewGoodClient(target)
			check(t, err)
			defer goodClient.Close()
			bad := swarm.Start(t.Context(), target, 1000, swarm.Hostile...)
			defer bad.Stop()
			ctx, rounds := stepContext(t), 0
			eventually(t, func() error {
				_, err := goodClient.Round(ctx)
				check(t, err)
				var connected int64
				for _, kind := range swarm.Hostile {
					counts := bad.Counts(kind)
					connected += counts.Connected
					if counts.Connected == 0 || kind.Closed && counts.Closed == 0 ||
						kind.Answered && counts.Answered == 0 {
						return fmt.Errorf("%s: %+v", kind.Name, counts)
					}
				}
				if connected >= 1000 {
					rounds++
				}
				if rounds < sized(3, 100) {
					return fmt.Errorf("%d rounds among %d connections", rounds, connected)
				}
				return nil
			})
		})
	}
}

// The limit falls below what the broker planned for at its start, so that every kind of call meets EMFILE.
func TestRunningOutOfDescriptors(t *testing.T) {
	b := startSkerry(t, "")
	const partitions = 20
	createTopic(t, b, "t", partitions, nil)
	producer := newClient(t, b, kgo.DefaultProduceTopic("t"))
	produce(t, producer, kgo.StringRecord("before"))

	open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", b.PID()))
	check(t, err)
	var limit unix.Rlimit
	check(t, unix.Prlimit(b.PID(), unix.RLIMIT_NOFILE, nil, &limit))
	limit.Cur = uint64(len(open)) + 30
	check(t, unix.Prlimit(b.PID(), unix.RLIMIT_NOFILE, &limit, nil))
	var hogs []net.Conn
	for range 100 {
		hog, err := net.Dial("tcp", b.Addr)
		check(t, err)
		defer hog.Close()
		hogs = append(hogs, hog)
	}
	awaitLogged(t, b, "accept4: too many open files", 1)

	produce(t, producer, kgo.StringRecord("meanwhile")) // needs no new file
	ctx, done := stepContext(t), make(chan error, 2)
	go func() { done <- getReady(ctx, b) }()
	var large []*kgo.Record
	for i := range int32(partitions) {
		large = append(large, &kgo.Record{Partition: i, Value: make([]byte, 500_000)})
	}
	go func() { done <- producer.ProduceSync(ctx, large...).FirstErr() }()
	awaitLogged(t, b, "refusing requests that need the disk", 1)

	for _, hog := range hogs {
		hog.Close()
	}
	check(t, errors.Join(<-done, <-done))
	check(t, b.Restart(ctx))
	wantEqual(t, "records", len(readAll(t, b, "t")), 2+partitions)
}

func getReady(ctx context.Context, b *launch.Broker) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+b.AdminAddr+"/readyz", nil)
	if err != nil {
		return err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return errors.New(resp.Status)
	}
	return nil
}
