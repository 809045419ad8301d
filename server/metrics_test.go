package server_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/health"
	"skerry/internal/testkit/vfstest"
	"skerry/protocol"
)

func (o *operator) adminPage(path string) (status int, body []byte) {
	o.t.Helper()
	req, err := http.NewRequestWithContext(o.t.Context(), http.MethodGet, "http://"+o.broker.AdminAddr()+path,
		http.NoBody)
	o.must(err)
	resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
	o.must(err)
	defer resp.Body.Close()
	body, err = io.ReadAll(resp.Body)
	o.must(err)
	return resp.StatusCode, body
}

// adminJSON decodes a page of the admin port.
func adminJSON[T any](o *operator, path string) (value T) {
	o.t.Helper()
	status, body := o.adminPage(path)
	if err := json.Unmarshal(body, &value); err != nil {
		o.t.Fatalf("%s: %d %s", path, status, body)
	}
	return value
}

// scrape returns the broker's own series, by their names and labels without the prefix.
func (o *operator) scrape() map[string]float64 {
	o.t.Helper()
	status, body := o.adminPage("/metrics")
	if status != http.StatusOK {
		o.t.Fatalf("/metrics: %d %s", status, body)
	}
	series := map[string]float64{}
	for line := range strings.Lines(string(body)) {
		if line, ours := strings.CutPrefix(strings.TrimSpace(line), "skerry_"); ours {
			at := strings.LastIndexByte(line, ' ')
			value, err := strconv.ParseFloat(line[at+1:], 64)
			o.must(err)
			series[line[:at]] = value
		}
	}
	return series
}

// expectSeries waits for the values, since a reply may reach the client just before it is counted.
func (o *operator) expectSeries(want map[string]float64) (all map[string]float64) {
	o.t.Helper()
	o.await(fmt.Sprint(want), func() string {
		all = o.scrape()
		got := map[string]float64{}
		for name := range want {
			if value, found := all[name]; found {
				got[name] = value
			}
		}
		return fmt.Sprint(got)
	})
	return all
}

func (o *operator) commitAt(group, topic string, offset int64, partitions ...int32) {
	o.t.Helper()
	req := commitRequest(8, group, topic, partitions...)
	for i := range partitions {
		req.Topics[0].Partitions[i].Offset = offset
	}
	o.expectEqual("codes of the commit", commitOffsets(o, req), make([]int16, len(partitions)))
}

func TestMetricsCountRequestsErrorsAndStages(t *testing.T) {
	o := newOperator(t, "")
	o.create(topicSpec("t", 1))
	batch := protocol.NewBatch(time.Now().UnixMilli(), make([]protocol.Record, 3)...)
	for range 10 {
		o.store(produceTo("t", -1, batch, batch, batch)) // two of the partitions do not exist
	}
	o.must(o.send(framed(9, produceTo("t", 0, batch))))
	o.fetch(fetchFrom("t", 1000))
	o.tryCreate(topicSpec("t", 1))
	commitOffsets(o, commitRequest(8, "g", "t", 0, 1, 2, 3))

	all := o.expectSeries(map[string]float64{
		`requests_total{api="Produce"}`:                                               11,
		`requests_total{api="CreateTopics"}`:                                          2,
		`requests_total{api="Heartbeat"}`:                                             0,
		`request_errors_total{api="Produce",error="UNKNOWN_TOPIC_OR_PARTITION"}`:      20,
		`request_errors_total{api="Fetch",error="OFFSET_OUT_OF_RANGE"}`:               1,
		`request_errors_total{api="CreateTopics",error="TOPIC_ALREADY_EXISTS"}`:       1,
		`request_errors_total{api="OffsetCommit",error="UNKNOWN_TOPIC_OR_PARTITION"}`: 3,
		`produced_records_total`:                                                      33,
		`produced_bytes_total`:                                                        11 * float64(len(batch)),
		`produce_duration_seconds_count`:                                              10,
		`produce_stage_duration_seconds_count{stage="disk"}`:                          10,
		`connections`: 1, `ready`: 1, `memory_limit_bytes`: 128 << 20, `ebpf_probe_attached{probe="block"}`: 0,
	})
	stage := func(name string) float64 { return all[`produce_stage_duration_seconds_sum{stage="`+name+`"}`] }
	rounding := stage("queue") + stage("disk") + stage("reply") - all["produce_duration_seconds_sum"]
	if stage("disk") <= 0 || max(rounding, -rounding) > 20e-6 {
		t.Errorf("stages of %v, %v and %v do not make %v",
			stage("queue"), stage("disk"), stage("reply"), all["produce_duration_seconds_sum"])
	}
	if all["commit_size_bytes_sum"] < all["produced_bytes_total"] ||
		all["disk_written_bytes_total"] < all["stored_bytes_total"] {
		t.Errorf("the disk's counts are too low: %v", all)
	}
	for name := range all {
		if strings.HasPrefix(name, "ebpf_block_") || name == "disk_until_full_seconds" ||
			name == "disk_daily_written_bytes" {
			t.Errorf("%s is given, and cannot be known", name)
		}
	}
}

func TestCommitDelayCountsAsQueueing(t *testing.T) {
	o := newOperator(t, "[storage]\ncommit_delay = \"50ms\"")
	o.create(topicSpec("t", 1))
	o.produce("t", 1)
	o.expectSeries(map[string]float64{
		`produce_stage_duration_seconds_count{stage="queue"}`:                1,
		`produce_stage_duration_seconds_bucket{stage="queue",le="0.032768"}`: 0,
	})
}

func TestFetchedBytesAreCountedByPath(t *testing.T) {
	o := newOperator(t, "")
	o.create(topicSpec("large", 1), topicSpec("small", 1))
	large, small := batchOf(noise(1, 900_000)), batchOf(noise(2, 10_000))
	o.store(produceTo("large", -1, large))
	o.store(produceTo("small", -1, small))
	o.fetch(fetchFrom("large", 0))
	paths := func(memory, sendfile, copied int) map[string]float64 {
		return map[string]float64{
			`fetched_bytes_total{path="memory"}`:   float64(memory),
			`fetched_bytes_total{path="sendfile"}`: float64(sendfile),
			`fetched_bytes_total{path="copy"}`:     float64(copied), `fetched_bytes_total{path="bucket"}`: 0,
		}
	}
	o.expectSeries(paths(len(large), 0, 0))

	o.restart() // which leaves the records only in their files
	o.fetch(fetchFrom("small", 0))
	if all := o.expectSeries(paths(0, 0, len(small))); all[`page_cache_reads_total{outcome="hit"}`]+
		all[`page_cache_reads_total{outcome="miss"}`] == 0 {
		t.Error("a read of a file was not counted")
	}
	o.fetch(fetchFrom("large", 0))
	// A full socket may leave a remainder too small for sendfile.
	o.await(fmt.Sprint(len(large)+len(small), true), func() string {
		all := o.scrape()
		sent := all[`fetched_bytes_total{path="sendfile"}`]
		return fmt.Sprint(int(sent+all[`fetched_bytes_total{path="copy"}`]), sent > 800_000)
	})
}

func TestLagInRecordsSecondsAndRetention(t *testing.T) {
	o := newOperator(t, "")
	batch := batchOf(noise(1, 10_000))
	o.create(topicSpec("sized", 1, "retention.bytes", fmt.Sprint(100*len(batch))),
		topicSpec("timed", 1, "retention.ms", "3600000"), topicSpec("kept", 1, "retention.ms", "-1"))
	began := time.Now()
	for range 90 {
		o.store(produceTo("sized", -1, batch))
	}
	o.store(produceTo("timed", -1, protocol.NewBatch(time.Now().Add(-30*time.Minute).UnixMilli(), protocol.Record{})))
	o.produce("kept", 5)
	o.commitAt("level", "sized", 90, 0)
	o.commitAt("behind", "sized", 10, 0)
	o.commitAt("backfill", "timed", 0, 0)
	o.commitAt("safe", "kept", 1, 0)
	o.commitAt("robbed", "sized", 2, 0)
	o.trim("sized", 0, 9)

	all := o.expectSeries(map[string]float64{
		`group_lag_records{group="level"}`: 0, `group_lag_seconds{group="level"}`: 0,
		`group_lag_retention_ratio{group="level"}`: 0,
		`group_lag_records{group="behind"}`:        80, `group_lag_retention_ratio{group="behind"}`: 0.8,
		`group_lost_records{group="behind"}`: 0,
		`group_lag_records{group="robbed"}`:  81, `group_lost_records{group="robbed"}`: 7,
		`group_lag_records{group="safe"}`:                     4,
		`findings{rule="retention-loss",severity="warning"}`:  1,
		`findings{rule="retention-loss",severity="critical"}`: 1,
	})
	// The seconds go by the broker's clock, and retention by the record's own.
	if seconds, share :=
		all[`group_lag_seconds{group="backfill"}`],
		all[`group_lag_retention_ratio{group="backfill"}`]; seconds > time.Since(began).Seconds()+0.001 ||
		share < 0.5 || share > 0.6 {
		t.Errorf("a record from half an hour ago that has just come is %v s behind, and at %v of an hour",
			seconds, share)
	}
	if share, given := all[`group_lag_retention_ratio{group="safe"}`]; given {
		t.Errorf("a topic that keeps everything has a share of %v", share)
	}
	worst := adminJSON[health.Report](o, "/api/status").Groups.Worst
	o.expectEqual("the worst", []string{worst[0].Name, worst[1].Name}, []string{"robbed", "behind"})
	o.expectEqual("the limit", adminJSON[health.GroupDetail](o, "/api/group?name=behind").Positions[0].Limit,
		"retention.bytes")
}

func TestAMarkerIsNoUnreadRecord(t *testing.T) {
	o := newOperator(t, "")
	o.create(topicSpec("t", 2))
	x := o.transactor("x", 60_000)
	x.enrol(3, 0)
	o.expect("produce", x.produce(9, 0), nil)
	o.expect("commit", x.end(3, true), nil)
	o.commitAt("g", "t", o.ends()[0]-1, 0)
	o.expectSeries(map[string]float64{
		`group_lag_records{group="g"}`: 1, `group_lag_seconds{group="g"}`: 0, `group_lag_retention_ratio{group="g"}`: 0,
	})
}

func TestSeriesAreBounded(t *testing.T) {
	o := newOperator(t, "")
	const topics, groups = 200, 300
	specs := numberedSpecs(topics)
	for i := range specs {
		specs[i].NumPartitions = 10_000 / topics
	}
	o.create(specs...)
	o.produce("topic-7", groups)
	for i := range groups {
		o.commitAt(fmt.Sprint("g", i), "topic-7", int64(i), 0, 1)
	}
	all := o.expectSeries(map[string]float64{
		"partitions": 10_000, "groups": groups, `group_lag_records{group="g0"}`: groups,
		`group_lag_records{group="(others)"}`:           200 * 201 / 2,
		`topic_appended_records_total{topic="topic-7"}`: groups,
	})
	if len(all) > 1500 {
		t.Errorf("%d series", len(all))
	}
	if _, listed := all[`topic_size_bytes{place="local",topic="topic-7"}`]; !listed {
		t.Error("the one topic with records is not listed")
	}
	if _, listed := all[`topic_appended_records_total{topic="(others)"}`]; listed {
		t.Error("a sum over a changing set of topics is given as a counter")
	}
	if _, report := o.adminPage("/api/status"); len(report) > 16<<10 {
		t.Errorf("a report of %d bytes", len(report))
	}
}

func TestPromtoolAcceptsTheMetricsWhateverGroupsAreCalled(t *testing.T) {
	o := newOperator(t, "[probes]\nenabled = true")
	o.create(topicSpec("t", 1))
	o.produce("t", 1)
	long := strings.Repeat("é", 2000)
	names := []string{"a\"b\\c\n} 1", "\xff", "\xfe", "(others)", long + "1", long + "2"}
	for _, name := range names {
		o.commitAt(name, "t", 0, 0)
	}
	o.expectSeries(map[string]float64{"groups": float64(len(names))})
	_, page := o.adminPage("/metrics")
	o.expectEqual("series of lag", bytes.Count(page, []byte("\nskerry_group_lag_records{")), len(names))

	if _, err := exec.LookPath("promtool"); err != nil {
		vfstest.Lacking(t, err)
	}
	check := exec.Command("promtool", "check", "metrics")
	check.Stdin = bytes.NewReader(page)
	if out, err := check.CombinedOutput(); err != nil || len(out) > 0 {
		t.Errorf("promtool: %v\n%s", err, out)
	}
}

func TestAdminRoutes(t *testing.T) {
	o := newOperator(t, "")
	o.create(topicSpec("t", 3))
	o.produce("t", 7)
	request[*kmsg.MetadataResponse](o, 13, metadataOf("t"))
	topic := adminJSON[health.TopicDetail](o, "/api/topic?name=t")
	o.expectEqual("the topic", []int64{
		int64(len(topic.ByPartition)), topic.ByPartition[0].EndOffset, topic.RecentRecords,
		int64(topic.Hottest.Partition),
	}, []int64{3, 7, 7, 0})
	o.expectEqual("topics", adminJSON[[]health.Topic](o, "/api/topics")[0].LocalBytes, topic.LocalBytes)
	o.expectEqual("groups", adminJSON[[]health.Group](o, "/api/groups"), []health.Group{})
	o.await("7", func() string {
		adminJSON[health.Report](o, "/api/status") // which takes a sample
		records := 0.0
		for _, p := range adminJSON[health.Timeline](o, "/api/history?span=1h").Points {
			records += p.ProducedRecords * p.Seconds
		}
		return fmt.Sprintf("%.0f", records)
	})
	for path, want := range map[string]int{
		"/healthz": 200, "/readyz": 200, "/api/topic?name=u": 404, "/api/group?name=..": 404,
		"/api/history?span=soon": 400,
		"/api/topic":             400, "/api/rebalances?group=g": 404, "/api/trace?topic=t&partition=0&offset=x": 400,
		"/api/trace?topic=t&partition=3&offset=0": 404,
	} {
		status, _ := o.adminPage(path)
		o.expectEqual(path, status, want)
	}
}
