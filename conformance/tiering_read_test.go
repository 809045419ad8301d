//go:build conformance

package conformance

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io/fs"
	"net/http"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"skerry/internal/testkit/launch"
	"skerry/internal/testkit/s3test"
)

// segmentSpace is the disk that the partitions' files take. The journal and the reserve are of a fixed size.
func segmentSpace(t *testing.T, b *launch.Broker) (bytes int64) {
	t.Helper()
	check(t, filepath.WalkDir(filepath.Join(b.DataDir, "logs"), func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil // it has just gone
		}
		if info, err := entry.Info(); err == nil {
			bytes += info.Sys().(*syscall.Stat_t).Blocks * 512
		}
		return nil
	}))
	return bytes
}

// noiseLines returns about size bytes of random text, in lines of 1,000.
func noiseLines(seed uint64, size int) (text []byte) {
	for raw := noise(seed, size/1000*749); len(raw) > 0; raw = raw[749:] {
		text = append(base64.RawStdEncoding.AppendEncode(text, raw[:749]), '\n')
	}
	return text
}

func testLongHistory(t *testing.T, s *site) {
	const steps = 20
	total, local := sized(200_000_000, 2_000_000_000), sized[int64](20_000_000, 100_000_000)
	s.uploadInterval = "1h" // the disk's bound must not lean on it
	b := s.start(t)
	createTopic(t, b, "history", 1, map[string]*string{"local.retention.bytes": new(strconv.FormatInt(local, 10))})
	sent := sha256.New()
	var settled int64
	for step := range uint64(steps) {
		text := noiseLines(step, total/steps)
		sent.Write(text)
		cmd := kcat(t, b, "-P", "-t", "history", "-X", "enable.idempotence=true")
		cmd.Stdin = bytes.NewReader(text)
		output(t, cmd)
		// A producer on loopback can outrun any upload, and records that the bucket lacks must stay.
		eventually(t, func() error {
			used := segmentSpace(t, b)
			if used > local*4/3 {
				return fmt.Errorf("after step %d the segments take %d bytes, with a local retention of %d",
					step, used, local)
			}
			settled = max(settled, used)
			return nil
		})
	}
	if settled < local/2 {
		t.Errorf("the segments took at most %d bytes, with a local retention of %d", settled, local)
	}
	replay := func() {
		t.Helper()
		got := sha256.New()
		cmd := kcat(t, b, "-C", "-t", "history", "-o", "beginning", "-c", strconv.Itoa(total/1000), "-q")
		cmd.Stdout = got
		check(t, cmd.Run())
		wantEqual(t, "digest of the replay", got.Sum(nil), sent.Sum(nil))
	}
	replay()
	t.Logf("%d bytes produced; segments took up to %d; %+v; %d resident",
		total, settled, s.Counts(), *tieringReport(t, b).Memory.ResidentBytes)

	s.uploadInterval = "200ms"
	check(t, b.Stop())
	b = s.serve(t, filepath.Dir(b.DataDir))
	awaitUploaded(t, b)
	if up := s.Counts().BytesUp; up > int64(total)*11/10 {
		t.Errorf("%d bytes were uploaded for %d produced", up, total)
	}
	before, start := s.Counts(), time.Now()
	s.replace(t, b)
	produce(t, newClient(t, b), textRecords("history", "after")...)
	after := s.Counts()
	t.Logf("took a write %v after the box died", time.Since(start))
	// That time does not depend on the history, because none of it is fetched.
	requests, bytes := after.Requests-before.Requests, after.BytesDown-before.BytesDown
	if requests > 50 || bytes > 1<<20 {
		t.Errorf("the restore took %d requests and %d bytes", requests, bytes)
	}
	replay()
}

func testReadsAcrossTiers(t *testing.T, s *site) {
	b := s.start(t)
	createTopic(t, b, "events", 1, leavesTheDisk)
	client, admin, ctx := newClient(t, b), newAdmin(t, b), stepContext(t)
	origin := time.Now().Add(-time.Hour).Truncate(time.Second)
	send := func(from, to int) {
		for n := from; n < to; n++ {
			produce(t, client, &kgo.Record{
				Topic: "events", Value: noise(uint64(n), 20_000), Timestamp: origin.Add(time.Duration(n) * time.Second),
			})
		}
	}
	send(0, 50)
	awaitRemote(t, b, "events")
	send(50, 100)
	awaitRemote(t, b, "events")
	_, err := admin.AlterTopicConfigs(ctx,
		[]kadm.AlterConfig{{Name: "local.retention.ms", Value: new("86400000")}}, "events")
	check(t, err)
	send(100, 120)
	awaitUploaded(t, b)

	offset := func(listed kadm.ListedOffsets, err error) int64 {
		t.Helper()
		sum, err := offsetSum(listed, err)
		check(t, err)
		return sum
	}
	wantEqual(t, "earliest", offset(admin.ListStartOffsets(ctx, "events")), 0)
	wantEqual(t, "earliest local", offset(admin.ListLocalLogStartOffsets(ctx, "events")), 100)
	wantEqual(t, "latest tiered", offset(admin.ListLatestRemoteOffsets(ctx, "events")), 119)
	wantEqual(t, "newest", offset(admin.ListMaxTimestampOffsets(ctx, "events")), 119)
	for _, n := range []int64{0, 7, 49, 50, 99, 100, 119} {
		wantEqual(t, "offset of a time",
			offset(admin.ListOffsetsAfterMilli(ctx, origin.UnixMilli()+n*1000-500, "events")), n)
	}
	from := fmt.Sprint("s@", origin.UnixMilli()+98_000)
	wantEqual(t, "kcat from a time", output(t, kcat(t, b, "-C", "-t", "events", "-o", from, "-c", "4", "-f", "%o ")),
		"98 99 100 101 ")
	for n, r := range readAll(t, b, "events") {
		if r.Offset != int64(n) || !bytes.Equal(r.Value, noise(uint64(n), 20_000)) {
			t.Fatalf("record %d is wrong", n)
		}
	}

	// An aborted transaction whose marker is in a later segment than its records.
	createTopic(t, b, "orders", 1, leavesTheDisk)
	first, second := newClient(t, b, kgo.TransactionalID("first")), newClient(t, b, kgo.TransactionalID("second"))
	transact(t, first, new(kgo.TryCommit), "orders", "a")
	transact(t, first, nil, "orders", "aborted late")
	transact(t, second, new(kgo.TryAbort), "orders", "aborted")
	transact(t, second, new(kgo.TryCommit), "orders", "b")
	awaitUploaded(t, b)
	check(t, first.EndTransaction(ctx, kgo.TryAbort))
	awaitRemote(t, b, "orders")
	wantEqual(t, "committed", valuesOf(readCommitted(t, b, "orders")), []string{"a", "b"})
	wantEqual(t, "committed, by kcat",
		output(t, kcat(t, b, "-C", "-t", "orders", "-e", "-X", "isolation.level=read_committed")), "a\nb\n")
}

func testSlowBucket(t *testing.T, s *site) {
	s.stallTimeout = shortStall
	b := s.start(t)
	createTopic(t, b, "far", 1, leavesTheDisk)
	createTopic(t, b, "near", 1, nil)
	client := newClient(t, b)
	produce(t, client, textRecords("far", "old")...)
	awaitRemote(t, b, "far")

	// With a bucket that never answers, the broker starts, takes writes and serves the local partition of a mixed
	// fetch.
	s.Inject(always(s3test.Hang))
	b.Kill()
	check(t, b.Restart(t.Context()))
	consumer := newClient(t, b, kgo.ConsumeTopics("far", "near"), kgo.FetchMaxWait(time.Hour))
	for n := range 5 {
		produce(t, client, textRecords("near", strconv.Itoa(n))...)
		wantEqual(t, "local record", valuesOf(poll(t, consumer, 1)), []string{strconv.Itoa(n)})
	}
	consumer.Close()

	// Every request now outlasts many fetches.
	s.Delay(700 * time.Millisecond)
	s.Inject(nil)
	wantEqual(t, "remote record", valuesOf(poll(t,
		newClient(t, b, kgo.ConsumeTopics("far"), kgo.FetchMaxWait(20*time.Millisecond)), 1)), []string{"old"})
}

func testDamagedRead(t *testing.T, s *site) {
	b := s.start(t)
	createTopic(t, b, "load", 2, leavesTheDisk)
	l := startLoad(t, b, "load", 2)
	l.awaitMore(t, 2000)
	l.finish()
	awaitRemote(t, b, "load")
	// The box that wrote the records may find them without reading an index from the bucket. A new one cannot.
	awaitUploaded(t, b)
	s.replace(t, b)
	// One read of records is damaged, and one of what leads to them.
	var long, short atomic.Bool
	s.Inject(func(r *http.Request) s3test.Fault {
		var first, last int
		if _, err := fmt.Sscanf(r.Header.Get("Range"), "bytes=%d-%d", &first, &last); err != nil {
			return s3test.Pass
		}
		if size := last - first; size > 100_000 && !long.Swap(true) || size <= 100_000 && !short.Swap(true) {
			return s3test.Corrupt
		}
		return s3test.Pass
	})
	l.wantStored(t, b, "load")
	wantEqual(t, "damaged reads", s.Counts().Faults, 2)
	wantMatch(t, b.LogText(), `checksum|damaged`)
}

func testReadOnly(t *testing.T, s *site) {
	b := s.start(t)
	createTopic(t, b, "events", 1, nil)
	client := newClient(t, b)
	produce(t, client, textRecords("events", "a", "b")...)
	readInGroup := func(b *launch.Broker) string {
		return output(t, kcat(t, b, "-G", "readers", "-X", "auto.offset.reset=earliest", "-e", "events"))
	}
	wantEqual(t, "read at the site", readInGroup(b), "a\nb\n")
	awaitUploaded(t, b)

	office := s.elsewhere(t)
	mirror := office.serve(t, t.TempDir(), "--read-only")
	awaitEnd := func(topic string, want int64) {
		t.Helper()
		admin := newAdmin(t, mirror)
		eventually(t, func() error {
			end, err := offsetSum(admin.ListEndOffsets(t.Context(), topic))
			if err == nil && end != want {
				err = fmt.Errorf("%s ends at %d", topic, end)
			}
			return err
		})
	}
	awaitEnd("events", 2)
	wantEqual(t, "read by a group of the same name", readInGroup(mirror), "a\nb\n")

	createTopic(t, b, "orders", 1, nil)
	writer := newClient(t, b, kgo.TransactionalID("writer"))
	transact(t, writer, new(kgo.TryAbort), "orders", "aborted")
	transact(t, writer, new(kgo.TryCommit), "orders", "committed")
	produce(t, client, textRecords("events", "c")...)
	awaitEnd("orders", 4)
	awaitEnd("events", 3)
	wantEqual(t, "a new topic", valuesOf(readCommitted(t, mirror, "orders")), []string{"committed"})
	mirror.Kill()
	check(t, mirror.Restart(t.Context()))
	wantEqual(t, "resumed after a kill", readInGroup(mirror), "c\n")
	wantEqual(t, "the site's own group", readInGroup(b), "c\n")

	if err := newClient(t, mirror).ProduceSync(stepContext(t), textRecords("events", "d")...).FirstErr(); err == nil {
		t.Error("the read-only broker took a record")
	}
	if _, err := newAdmin(t, mirror).DeleteTopic(stepContext(t), "events"); err == nil {
		t.Error("the read-only broker deleted a topic")
	}
	check(t, mirror.Stop())
	wantEqual(t, "writes to the bucket", office.Counts().Writes, 0)
}
