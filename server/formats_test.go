package server_test

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/datadir/fsck"
	"skerry/internal/health"
	"skerry/internal/testkit/formattest"
	"skerry/server"
)

var newFixture = flag.String("write-fixture", "", "write a fixture of the stored formats into this new `folder`")

// A failure here means that a box would lose data in an upgrade. Fix the code, never the fixture.
func TestStoredFormats(t *testing.T) {
	t.Parallel()
	fixtures := formattest.All(t)
	if *newFixture != "" {
		fixtures = []formattest.Fixture{writeFixture(t, *newFixture)}
	} else if os.Getenv("SKERRY_SOAK") == "1" {
		fixtures = append(fixtures, writeFixture(t, filepath.Join(t.TempDir(), "today")))
	}
	for _, f := range fixtures {
		for name, check := range map[string]func(*testing.T, formattest.Fixture){
			"site":               func(t *testing.T, f formattest.Fixture) { checkSite(t, f, "auto") },
			"site with syscalls": func(t *testing.T, f formattest.Fixture) { checkSite(t, f, "syscall") },
			"restore":            checkRestore,
			"restored":           checkRestored,
			"new office":         checkNewOffice,
			"office":             checkOffice,
		} {
			t.Run(f.Name+"/"+name, func(t *testing.T) {
				t.Parallel()
				check(t, f)
			})
		}
	}
}

func checkSite(t *testing.T, f formattest.Fixture, backEnd string) {
	upstream := startWith(t, upstreamOptions(f.Unpack(t, formattest.Upstream)))
	upstream.expectListing(f.Listing(t, formattest.Upstream), (*listing).topics)
	upstream.expectStatusOf("north-7")

	options := siteOptions(f.Unpack(t, formattest.Site), bucketFrom(t, f, formattest.Bucket),
		"io = '"+backEnd+"'\n"+forwardingTo(upstream))
	expectSound(t, options)
	o := startWith(t, options)
	o.expectListing(f.Listing(t, formattest.Site), wholeSite...)
	o.expectEqual("records that only the bucket has", o.listOffset("history", earliestLocal).Offset > 0, true)
	o.expectLogins()
	o.expectRetriesToBeKnown()
	o.expectTheJumpToAgeNothing()
	o.commitOpenTransaction()
	o.workOnQueues()

	o.awaitUpload("alarms")
	want := []string{
		"the first alarm", "forwarded and uploaded", "forwarded and uploaded", "neither forwarded nor uploaded",
	}
	upstream.until("forwarding to go on", func() bool { return slices.Contains(upstream.forwarded(), want[3]) })
	upstream.expectEqual("the alarms upstream", upstream.forwarded(), want)
	o.stop()
	expectSound(t, options)
}

func checkRestore(t *testing.T, f formattest.Fixture) {
	options := siteOptions(t.TempDir(), bucketFrom(t, f, formattest.Bucket), "")
	if _, err := server.Restore(t.Context(), options, nil); err != nil {
		t.Fatal(err)
	}
	expectRestored(t, options, f.Listing(t, formattest.Bucket))
}

func checkRestored(t *testing.T, f formattest.Fixture) {
	expectRestored(t, restoredOptions(t, f), f.Listing(t, formattest.Restored))
}

func expectRestored(t *testing.T, options server.Options, want string) {
	expectSound(t, options)
	o := startWith(t, options)
	o.expectListing(want, wholeSite...)
	o.expectLogins()
	o.expectRetriesToBeKnown()
	o.workOnQueues()
	o.expect("produce", o.produce("alarms", 1), nil)
	o.awaitUpload("alarms")
}

func checkNewOffice(t *testing.T, f formattest.Fixture) {
	o := startWith(t, officeOptions(t.TempDir(), bucketFrom(t, f, formattest.Bucket)))
	o.followSite()
	o.expectListing(f.Listing(t, formattest.Office), wholeOffice...)
}

func checkOffice(t *testing.T, f formattest.Fixture) {
	o := startWith(t, officeOptions(f.Unpack(t, formattest.Office), bucketFrom(t, f, formattest.Bucket)))
	o.until("the site's topics", func() bool { return o.partitionCounts()["events"] > 0 })
	o.expectListing(f.Listing(t, formattest.Office), wholeOffice...)
}

// expectListing ends the test at a difference, since later steps would wait for what is lost.
func (o *operator) expectListing(want string, parts ...func(*listing)) {
	o.t.Helper()
	o.expectEqual("the listing", o.list(parts...), want)
	if o.t.Failed() {
		o.t.FailNow()
	}
}

func expectSound(t *testing.T, options server.Options) {
	t.Helper()
	o := &operator{t: t, options: options}
	if result := o.fsck(fsck.Options{}); len(result.Damaged) > 0 || result.CheckedBytes == 0 {
		t.Errorf("fsck: %+v", result)
	}
}

func (o *operator) expectStatusOf(site string) {
	batches, _ := o.readAll(health.FleetTopic, 0)
	var report health.Report
	o.must(json.Unmarshal([]byte(o.valuesByOffset(batches[0])[0]), &report))
	o.expectEqual("the version and site of its status", []any{report.Version, report.Broker.Site},
		[]any{health.Version, site})
}

func (o *operator) expectLogins() {
	door := o.atLogins()
	o.expectEqual("alice logs in by", door.admits("alice", "wonderland"), everyMechanism)
	o.expectEqual("a deleted user logs in by", door.admits("bob", "builder"), []string(nil))
	alice := door.as("alice", "wonderland")
	o.expect("an allowed read", alice.fetchFrom(0, "events")[0].ErrorCode, nil)
	o.expect("a denied write", alice.produce("events", 1), kerr.TopicAuthorizationFailed)
	o.expect("a read whose ACL was deleted", alice.fetchFrom(0, "orders")[0].ErrorCode, kerr.TopicAuthorizationFailed)
}

func (o *operator) expectRetriesToBeKnown() {
	batches, _ := o.readAll("events", 0)
	for _, b := range batches {
		offset := b.BaseOffset()
		b.Stamp(0, -1)
		o.expectEqual("the offset of a retry", o.sendBatch("events", nil, b), offset)
	}
	o.expectEqual("a new producer's id is unused", o.newProducerID() > batches[0].ProducerID(), true)
}

func (o *operator) expectTheJumpToAgeNothing() {
	batches, _ := o.readAll("stamped", 0)
	before, after, now := batches[0].MaxTimestamp(), batches[1].MaxTimestamp(), o.broker.Clock().Read()
	hours := func(millis int64) float64 { return (time.Duration(millis) * time.Millisecond).Round(time.Hour).Hours() }
	o.expectEqual("hours between two stamps, and between their ages",
		[]float64{hours(after - before), hours(now.Age(before) - now.Age(after))}, []float64{24, 0})
}

func (o *operator) commitOpenTransaction() {
	x := &transactor{o: o, id: "open"}
	state := x.describe()
	x.become(state.ProducerID, state.ProducerEpoch)
	o.expect("commit", x.end(5, true), nil)
	o.expectEqual("the stable offset", o.seek("orders", 0, 1, -1), o.seek("orders", 0, 0, -1))
	offsets := request[*kmsg.OffsetFetchResponse](o, 7, &kmsg.OffsetFetchRequest{Group: "billing", RequireStable: true})
	o.expectEqual("the transaction's offset", offsets.Topics[0].Partitions[0].Offset, int64(3))
}

// workOnQueues comes last, as it sets the clock.
func (o *operator) workOnQueues() {
	o.create(topicSpec("dlq.stuck", 1, "errors.deadletterqueue.group.enable", "true"))
	m := o.shareMember("workers")
	o.expectEqual("deliveries", m.take(4),
		map[string]int16{"released": 2, "locked": 1, "due and released": 2, "new": 1})

	// Deadlines ignore a jump ahead until another has followed it.
	for _, year := range []int{2109, 2108} {
		clock := o.broker.Clock()
		clock.Step(time.Date(year, time.June, 1, 0, 0, 0, 0, time.UTC).Sub(time.UnixMilli(clock.Now())))
		clock.Read()
	}
	m.acknowledge(map[int64]kgo.AckStatus{0: kgo.AckAccept}) // which has the queue look at the clock now
	o.expectEqual("deliveries in 2108", m.take(9), map[string]int16{
		"due in 2100": 1, "due in 2101": 1, "due in 2102": 1, "due in 2103": 1, "due in 2104": 1, "due in 2105": 1,
		"due in 2106": 1, "due in 2107": 1, "due in 2108": 1,
	})

	o.until("the dead letters that waited", func() bool { return o.listOffset("dlq.stuck", -1).Offset == 2 })
	batches, _ := o.readAll("dlq.stuck", 0)
	o.expectEqual("their values", o.valuesByOffset(slices.Concat(batches...)),
		map[int64]string{0: "rejected", 1: "expired"})
}
