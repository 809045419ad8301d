package forward_test

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"skerry/internal/broker/restore"
	"skerry/internal/config"
	"skerry/internal/forward"
	"skerry/internal/health"
	"skerry/internal/testkit/badlink"
	"skerry/internal/testkit/s3test"
)

func bucketConfig(s3 *s3test.Server) string {
	return "topics = [\"events\"]\n" + s3.TOML() + "upload_interval = '100ms'\n"
}

func TestARestoredBoxNeitherStallsNorSkips(t *testing.T) {
	centre, s3 := startCentre(t, ""), s3test.Start(t)
	lost := centre.startSite("north", bucketConfig(s3))
	lost.create("events", 1)
	lost.put("events", "uploaded")
	eventually(t, "the upload", func() bool { return *lost.trace("events", 0).InBucket })
	s3.Inject(func(*http.Request) s3test.Fault { return s3test.Unavailable })
	lost.put("events", "only upstream", "likewise")
	centre.expect("north.events", "uploaded", "only upstream", "likewise")
	must(t, lost.Close())
	s3.Inject(nil)

	// The spare uses those offsets again, and more, before it can ask the upstream.
	centre.link.Set(badlink.State{Down: true})
	spare := newNode(t, centre.siteConfig("north", bucketConfig(s3)))
	_, err := restore.Run(t.Context(), config.Origin{File: spare.configFile()}, restore.Options{Force: true})
	must(t, err)
	spare.start()
	spare.put("events", "a", "b", "c")
	centre.link.Set(badlink.State{})
	centre.expect("north.events", "uploaded", "only upstream", "likewise", "a", "b", "c")

	lost.start()
	lost.put("events", "from the old box")
	centre.readUntil("north.events", "from the old box")
	spare.put("events", "d")
	centre.expect("north.events", "uploaded", "only upstream", "likewise", "a", "b", "c", "from the old box", "d")
	lost.awaitFinding("forward-shared-name", "Another box")
	spare.awaitFinding("forward-shared-name", "Another box")
}

func TestPositionsGoOnceNoRestoreCanBringTheirTopicBack(t *testing.T) {
	for name, tiered := range map[string]bool{"with a bucket": true, "without": false} {
		t.Run(name, func(t *testing.T) {
			centre, s3, config := startCentre(t, ""), s3test.Start(t), "pattern = \".*\"\n"
			if tiered {
				config += s3.TOML() + "upload_interval = '100ms'\n"
			}
			site, commits := centre.startSite("north", config), 0
			// commit has the site store a position, and returns the topics whose positions have been removed.
			commit := func() (removed []string) {
				commits++
				site.put("kept", "x")
				site.awaitBacklog(0)
				for _, r := range centre.read(forward.PositionsTopic("north"), func(read []*kgo.Record) bool {
					return slices.ContainsFunc(read, func(r *kgo.Record) bool {
						return strings.HasPrefix(string(r.Key), "kept/") &&
							strings.Contains(string(r.Value), fmt.Sprintf(`"offset":%d,`, commits))
					})
				}) {
					topic, _, _ := strings.Cut(string(r.Key), "/")
					if r.Value == nil {
						removed = append(removed, topic)
					}
				}
				return removed
			}
			site.create("kept", 1)
			site.create("doomed", 1)
			site.put("doomed", "x")
			same(t, commit(), nil)

			s3.Inject(func(*http.Request) s3test.Fault { return s3test.Unavailable })
			_, err := site.admin().DeleteTopic(t.Context(), "doomed")
			must(t, err)
			if tiered {
				commit()
				same(t, commit(), nil)
			}
			s3.Inject(nil)
			eventually(t, "a tombstone", func() bool { return len(commit()) > 0 })
			same(t, commit(), []string{"doomed"})
		})
	}
}

func TestUnsentRecordsAreReadBackFromTheBucket(t *testing.T) {
	centre, s3 := startCentre(t, ""), s3test.Start(t)
	centre.link.Set(badlink.State{Down: true})
	site := centre.startSite("north", bucketConfig(s3))
	site.create("events", 1, "local.retention.bytes=600000", "retention.ms=1")
	var values []string
	producer := site.client(kgo.ProducerBatchCompression(kgo.NoCompression()))
	for letter := 'a'; letter <= 'z'; letter++ {
		values = append(values, strings.Repeat(string(letter), 60_000))
		must(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: "events", Value: []byte(values[len(values)-1])}).
			FirstErr())
	}
	eventually(t, "the first record to leave the disk", func() bool { return !site.trace("events", 0).OnDisk })
	trace := site.trace("events", 0)
	same(t, []any{trace.State, *trace.InBucket, trace.Upstreams[0].State},
		[]any{health.Committed, true, health.Waiting})
	// A restart empties the cache. Waiting for the bucket is no reason to linger.
	site.configure(strings.Replace(centre.siteConfig("north", bucketConfig(s3)), `linger = "0s"`, `linger = "1m"`, 1))
	site.restart()
	s3.Delay(20 * time.Millisecond)
	centre.link.Set(badlink.State{})
	centre.expect("north.events", values...)
}

func TestTheLargestBatchComesBackFromTheBucketAndIsForwarded(t *testing.T) {
	centre, s3 := startCentre(t, ""), s3test.Start(t)
	centre.link.Set(badlink.State{Down: true})
	site := centre.startSite("north", bucketConfig(s3))
	const largest = 8 << 20 // under the harness's memory_limit
	site.create("events", 1, fmt.Sprint("max.message.bytes=", largest), "local.retention.bytes=600000")
	value := make([]byte, largest-2000)
	rand.Read(value)
	producer := site.client(kgo.ProducerBatchMaxBytes(largest))
	must(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: "events", Value: value}).FirstErr())
	site.put("events", "small")
	eventually(t, "the record to leave the disk", func() bool { return !site.trace("events", 0).OnDisk })
	site.restart()
	same(t, bytes.Equal(site.readCount("events", 1)[0].Value, value), true)
	centre.link.Set(badlink.State{})
	same(t, bytes.Equal(centre.readCount("north.events", 1)[0].Value, value), true)
}

// restore replaces a node's disk with what its bucket holds.
func (n *node) restore() {
	must(n.t, os.RemoveAll(filepath.Join(n.dir, "data")))
	_, err := restore.Run(n.t.Context(), config.Origin{File: n.configFile()}, restore.Options{Force: true})
	must(n.t, err)
	n.start()
}

func TestPositionsThatAreSlowToComeAreWaitedFor(t *testing.T) {
	s3 := s3test.Start(t)
	centre := startCentre(t, s3.TOML()+"upload_interval = '100ms'\n")
	site := centre.startSite("north", `topics = ["events"]`)
	site.create("events", 1)
	site.put("events", "once")
	centre.expect("north.events", "once")
	must(t, site.Close())
	eventually(t, "the upload", func() bool { return *centre.trace("north.events", 1).InBucket })
	must(t, centre.Close())
	centre.restore()

	s3.Inject(func(r *http.Request) s3test.Fault {
		if r.Header.Get("Range") != "" {
			time.Sleep(1500 * time.Millisecond) // longer than a fetch waits
		}
		return s3test.Pass
	})
	site.start()
	site.put("events", "later")
	centre.expect("north.events", "once", "later")
}

func TestWhatARestoredUpstreamHasLostIsSentAgain(t *testing.T) {
	s3 := s3test.Start(t)
	centre := startCentre(t, s3.TOML()+"upload_interval = '100ms'\n")
	site := centre.startSite("north", `topics = ["events"]`)
	site.create("events", 1)
	site.put("events", "kept")
	centre.expect("north.events", "kept")
	eventually(t, "the upload", func() bool { return *centre.trace("north.events", 1).InBucket })
	s3.Inject(func(*http.Request) s3test.Fault { return s3test.Unavailable })
	site.put("events", "lost")
	centre.expect("north.events", "kept", "lost")
	site.awaitBacklog(0)
	centre.link.Set(badlink.State{Down: true})
	must(t, centre.Close())
	s3.Inject(nil)
	centre.restore()

	// Another section's positions make the topic as long as it was.
	for range 10 {
		must(t, centre.client().ProduceSync(t.Context(),
			&kgo.Record{Topic: forward.PositionsTopic("north"), Key: []byte("other")}).FirstErr())
	}
	centre.link.Set(badlink.State{})
	site.put("events", "later")
	centre.expect("north.events", "kept", "lost", "later")
}
