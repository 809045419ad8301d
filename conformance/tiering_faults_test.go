//go:build conformance

package conformance

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"skerry/internal/health"
	"skerry/internal/testkit/launch"
	"skerry/internal/testkit/s3test"
)

// A ledger is a topic, and the values that were acknowledged there.
type ledger struct {
	topic  string
	client *kgo.Client
	values [][]byte
}

func newLedger(t *testing.T, b *launch.Broker, topic string, settings map[string]*string) *ledger {
	createTopic(t, b, topic, 1, settings)
	return &ledger{topic: topic, client: newClient(t, b, kgo.AlwaysRetryEOF(), retrySoon)}
}

// add writes about size bytes.
func (l *ledger) add(t *testing.T, size int) {
	t.Helper()
	var records []*kgo.Record
	for range 1 + size/100_000 {
		l.values = append(l.values, noise(uint64(len(l.values)), min(size, 100_000)))
		records = append(records, &kgo.Record{Topic: l.topic, Value: l.values[len(l.values)-1]})
	}
	produce(t, l.client, records...)
}

func (l *ledger) wantAll(t *testing.T, b *launch.Broker) {
	t.Helper()
	records := readAll(t, b, l.topic)
	wantEqual(t, "records in "+l.topic, len(records), len(l.values))
	for i, r := range records {
		if !bytes.Equal(r.Value, l.values[i]) {
			t.Fatalf("offset %d of %s does not hold what was acknowledged there", i, l.topic)
		}
	}
}

func (s *site) awaitFaults(t *testing.T, count int64) {
	t.Helper()
	eventually(t, func() error {
		if got := s.Counts().Faults; got < count {
			return fmt.Errorf("%d of %d requests have met their fault", got, count)
		}
		return nil
	})
}

// testBucketFaults puts each fault in the way of uploads and then of reads. All sites share the bucket.
func testBucketFaults(t *testing.T, shared *site) {
	var cases sync.WaitGroup // they mostly wait, so -parallel need not bound them
	defer cases.Wait()
	for name, fault := range map[string]s3test.Fault{
		"hang": s3test.Hang, "503": s3test.Unavailable, "reset": s3test.Reset, "lost-reply": s3test.LoseReply,
		"cut-short": s3test.CutShort, "freeze": s3test.Freeze, "portal": s3test.Portal,
	} {
		cases.Go(func() {
			t.Run(name, func(t *testing.T) {
				s := shared.elsewhere(t)
				s.name = name
				testBucketFault(t, s, fault)
			})
		})
	}
}

func testBucketFault(t *testing.T, s *site, fault s3test.Fault) {
	if fault == s3test.Hang || fault == s3test.Freeze {
		s.stallTimeout = shortStall
	}
	b := s.start(t)
	l := newLedger(t, b, "events", leavesTheDisk)
	l.add(t, 300_000)
	awaitRemote(t, b, l.topic)

	// The first attempt of every request fails: objects, manifests and reads.
	var seen sync.Map
	firstAttempts := func(r *http.Request) s3test.Fault {
		_, again := seen.LoadOrStore(r.Method+r.URL.String(), true)
		if again || s.Counts().Faults >= sized[int64](4, 100) {
			return s3test.Pass
		}
		return fault
	}
	s.Inject(firstAttempts)
	for range sized(1, 5) {
		l.add(t, 300_000)
		awaitRemote(t, b, l.topic)
	}
	l.wantAll(t, b)
	s.awaitFaults(t, 3)

	// Then an outage, through which the box is killed. Nothing leaves the disk meanwhile.
	awaitUploaded(t, b)
	s.Inject(always(fault))
	met, before := s.Counts().Faults, int64(len(l.values))
	l.add(t, 300_000)
	s.awaitFaults(t, met+1)
	b.Kill()
	check(t, b.Restart(t.Context()))
	l.add(t, 1000)
	local, err := offsetSum(newAdmin(t, b).ListLocalLogStartOffsets(t.Context(), l.topic))
	check(t, err)
	wantEqual(t, "the first local offset", local, before)

	s.Inject(nil)
	awaitUploaded(t, b)
	s.stallTimeout = longStall
	s.replace(t, b)
	l.wantAll(t, b)
}

// testKillsDuringUploads kills the broker at each request of an upload in parts and of its manifest:
// before the server has the request, and again just after.
func testKillsDuringUploads(t *testing.T, s *site) {
	b := s.start(t)
	l := newLedger(t, b, "events", nil)
	l.add(t, 1000)
	awaitUploaded(t, b)
	const inParts = 7_000_000
	for _, step := range []struct {
		name    string
		bytes   int
		matches func(*http.Request) bool
	}{
		{"beginning", inParts, func(r *http.Request) bool {
			return r.Method == http.MethodPost && r.URL.Query().Has("uploads")
		}},
		{"second part", inParts, func(r *http.Request) bool { return r.URL.Query().Get("partNumber") == "2" }},
		{"completion", inParts, func(r *http.Request) bool {
			return r.Method == http.MethodPost && r.URL.Query().Has("uploadId")
		}},
		{"whole object", 1_000_000, func(r *http.Request) bool {
			return r.Method == http.MethodPut && r.URL.RawQuery == "" && r.Header.Get("If-None-Match") == ""
		}},
		{"manifest", 1000, func(r *http.Request) bool {
			return r.Header.Get("If-None-Match") != "" && strings.Contains(r.URL.Path, "manifest")
		}},
	} {
		for _, fault := range []s3test.Fault{s3test.Reset, s3test.LoseReply} {
			// The records gather through an outage and a restart, so that they go as one large object.
			s.Inject(always(s3test.Unavailable))
			l.add(t, step.bytes)
			b.Kill()
			started, killed := make(chan struct{}), make(chan struct{})
			var struck atomic.Bool
			s.Inject(func(r *http.Request) s3test.Fault {
				<-started
				if !step.matches(r) || struck.Swap(true) {
					return s3test.Pass
				}
				body, _ := io.ReadAll(r.Body) // so that the server can still get all of it
				r.Body = io.NopCloser(bytes.NewReader(body))
				b.Kill()
				close(killed)
				return fault
			})
			err := b.Restart(t.Context())
			close(started)
			check(t, err)
			select {
			case <-killed:
			case <-stepContext(t).Done():
				t.Fatalf("the upload never came to its %s", step.name)
			}
			check(t, b.Restart(t.Context()))
			awaitUploaded(t, b)
		}
	}
	l.wantAll(t, b)
	s.replace(t, b)
	l.wantAll(t, b)
}

func testBucketRefusals(t *testing.T, s *site) {
	bucket := s.Bucket
	s.Bucket = "absent"
	b := s.start(t)
	l := newLedger(t, b, "events", leavesTheDisk)
	wantCause := func(cause string) {
		t.Helper()
		l.add(t, 1000)
		awaitTiering(t, b, "naming "+cause, func(s *health.Tiering) bool { return strings.Contains(s.Problem, cause) })
		wantMatch(t, b.LogText(), cause)
	}
	wantCause("no such bucket")

	s.Bucket = bucket
	s.SetKeys("nobody", launch.SecretKey)
	reconfigure(t, b, s.config())
	wantMatch(t, b.LogText(), `need a restart.*tiering.bucket`)
	check(t, b.Restart(t.Context()))
	wantCause("does not know the access key")
	for command, pattern := range map[string]string{"doctor": "does not know the access key", "status": "(?i)bucket"} {
		printed, _ := skerryCommand(t, command, "--admin", b.AdminAddr).CombinedOutput() // a finding may fail it
		wantMatch(t, string(printed), pattern)
	}

	s.SetKeys(launch.AccessKey, launch.SecretKey+"x")
	reconfigure(t, b, s.config())
	wantCause("the secret key is wrong")

	s.Inject(func(r *http.Request) s3test.Fault {
		r.Header.Set("X-Amz-Date", "19700101T000100Z")
		return s3test.Pass
	})
	s.SetKeys(launch.AccessKey, launch.SecretKey)
	reconfigure(t, b, s.config())
	wantCause("clock is wrong")

	s.Inject(nil)
	awaitUploaded(t, b)
	s.replace(t, b)
	l.wantAll(t, b)
}

func testBandwidthCap(t *testing.T, s *site) {
	const bandwidth = 50_000
	b := s.start(t)
	l := newLedger(t, b, "events", leavesTheDisk)
	awaitUploaded(t, b)
	start, before := time.Now(), s.Counts().BytesUp
	reconfigure(t, b, s.config()+"[uplink]\nbandwidth = \"400kbit/s\"\n")
	l.add(t, 30_000_000) // ten minutes at that rate
	eventually(t, func() error {
		sent := s.Counts().BytesUp - before
		// However slow the machine is, the cap cannot have let more pass.
		if allowed := bandwidth * (time.Since(start).Seconds() + 1); float64(sent) > allowed {
			t.Fatalf("%d bytes passed where the cap allows %.0f", sent, allowed)
		}
		if sent < 2*bandwidth {
			return fmt.Errorf("%d bytes have passed", sent)
		}
		return nil
	})
	reconfigure(t, b, s.config())
	awaitRemote(t, b, l.topic)
	l.wantAll(t, b)
}
