package forward_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"skerry/internal/testkit/badlink"
	"skerry/internal/testkit/launch"
	"skerry/server"
)

const timeout = time.Minute

// A node is a broker in this process, which keeps its port and its data across restarts.
type node struct {
	*server.Broker
	t    *testing.T
	dir  string
	port launch.Port

	mu  sync.Mutex
	log bytes.Buffer
}

func startNode(t *testing.T, config string) *node {
	t.Helper()
	n := newNode(t, config)
	n.start()
	return n
}

func newNode(t *testing.T, config string) *node {
	t.Helper()
	port, err := launch.ReservePort()
	must(t, err)
	n := &node{t: t, dir: t.TempDir(), port: port}
	n.configure(config)
	t.Cleanup(func() {
		if n.Broker != nil {
			must(t, n.Close())
		}
		if t.Failed() {
			t.Log(n.logged())
		}
	})
	return n
}

func (n *node) configFile() string { return filepath.Join(n.dir, "broker.toml") }

func (n *node) configure(config string) {
	must(n.t, os.WriteFile(n.configFile(), []byte("memory_limit = \"64MiB\"\n"+config), 0o600))
}

func (n *node) start() {
	var err error
	n.Broker, err = server.Start(server.Options{
		ConfigFile: n.configFile(), Listen: n.port.Addr, Admin: "127.0.0.1:0",
		Logger: slog.New(slog.NewTextHandler(n, nil)),
	})
	must(n.t, err)
}

func (n *node) restart() {
	must(n.t, n.Close())
	n.start()
}

func (n *node) Write(p []byte) (int, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.log.Write(p)
}

func (n *node) logged() string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.log.String()
}

func (n *node) awaitLog(text string) {
	n.t.Helper()
	eventually(n.t, "a log line with "+text, func() bool { return strings.Contains(n.logged(), text) })
}

func (n *node) client(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(n.port.Addr), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0),
		kgo.MetadataMinAge(10 * time.Millisecond), kgo.FetchMaxWait(100 * time.Millisecond),
	}, options...)...)
	must(n.t, err)
	n.t.Cleanup(client.Close)
	return client
}

func (n *node) admin() *kadm.Client { return kadm.NewClient(n.client()) }

// create takes settings as name=value.
func (n *node) create(topic string, partitions int32, settings ...string) {
	n.t.Helper()
	values := map[string]*string{}
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		values[name] = &value
	}
	_, err := n.admin().CreateTopic(n.t.Context(), partitions, 1, values, topic)
	must(n.t, err)
}

// put produces values to a topic's first partition, a batch each.
func (n *node) put(topic string, values ...string) {
	n.t.Helper()
	client := n.client()
	for _, value := range values {
		must(n.t, client.ProduceSync(n.t.Context(), &kgo.Record{Topic: topic, Value: []byte(value)}).FirstErr())
	}
}

// readUntil returns a topic's committed records, once the last of them has a value.
func (n *node) readUntil(topic, last string) (records []*kgo.Record) {
	n.t.Helper()
	return n.read(topic, func(records []*kgo.Record) bool { return string(records[len(records)-1].Value) == last })
}

func (n *node) readCount(topic string, count int) []*kgo.Record {
	n.t.Helper()
	return n.read(topic, func(records []*kgo.Record) bool { return len(records) >= count })
}

func (n *node) read(topic string, enough func([]*kgo.Record) bool) (records []*kgo.Record) {
	n.t.Helper()
	ctx, cancel := context.WithTimeout(n.t.Context(), timeout)
	defer cancel()
	client := n.client(kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.MetadataMaxAge(50*time.Millisecond))
	defer client.Close()
	for len(records) == 0 || !enough(records) {
		records = append(records, client.PollFetches(ctx).Records()...)
		if ctx.Err() != nil {
			n.t.Fatalf("%s has only %.40q", topic, valuesOf(records))
		}
	}
	return records
}

// expect checks all that a topic holds.
func (n *node) expect(topic string, values ...string) {
	n.t.Helper()
	same(n.t, valuesOf(n.readUntil(topic, values[len(values)-1])), values)
}

func (n *node) get(path string, answer any) {
	n.t.Helper()
	response, err := http.Get("http://" + n.AdminAddr() + path)
	must(n.t, err)
	defer response.Body.Close()
	must(n.t, json.NewDecoder(response.Body).Decode(answer))
}

// A centre is an upstream that the sites reach through a link.
type centre struct {
	*node
	link *badlink.Link
	far  string // the listener that the link leads to
}

// startCentre's configuration continues the section of the listener that the sites use.
func startCentre(t *testing.T, config string) centre {
	t.Helper()
	t.Parallel()
	return addCentre(t, config)
}

func addCentre(t *testing.T, config string) centre {
	t.Helper()
	link, err := badlink.Listen()
	must(t, err)
	t.Cleanup(link.Close)
	far, err := launch.ReservePort()
	must(t, err)
	link.LeadTo(far.Addr)
	return centre{
		startNode(t, fmt.Sprintf("[[listener]]\n[[listener]]\naddress = %q\nadvertise = %q\n%s",
			far.Addr, link.Addr(), config)), link, far.Addr,
	}
}

// section is the start of a [[forward]] that leads to the centre.
func (c centre) section() string {
	return fmt.Sprintf("\n[[forward]]\nbrokers = [%q]\nlinger = \"0s\"\n", c.link.Addr())
}

func (c centre) startSite(name, config string) *node {
	c.t.Helper()
	return startNode(c.t, c.siteConfig(name, config))
}

func (c centre) siteConfig(name, config string) string {
	return fmt.Sprintf("site = %q\n[kafka]\n\"log.retention.check.interval.ms\" = 20\n%s%s", name, c.section(), config)
}

func valuesOf(records []*kgo.Record) (values []string) {
	for _, r := range records {
		values = append(values, string(r.Value))
	}
	return values
}

func header(r *kgo.Record, name string) (value string) {
	for _, h := range r.Headers {
		if h.Key == name {
			value = string(h.Value)
		}
	}
	return value
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(timeout); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}
