package client

import (
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"skerry/internal/testkit/s3test"
	"skerry/server"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// dialFilled connects to a broker whose topic "t" has the offsets 0 to 9.
func dialFilled(t *testing.T, configFile string) *Client {
	broker := must(server.Start(server.Options{
		ConfigFile: configFile, DataDir: t.TempDir(), Listen: "127.0.0.1:0", Admin: "off",
		Logger: slog.New(slog.DiscardHandler),
	}))
	t.Cleanup(func() { broker.Close() })
	c := must(Dial(t.Context(), Target{Broker: broker.Addr(), Timeout: time.Minute}))
	t.Cleanup(c.Close)
	must(c.CreateTopic(t.Context(), "t", 1, nil))
	for range 10 {
		must(c.kafka.ProduceSync(t.Context(), &kgo.Record{Topic: "t"}).First())
	}
	return c
}

// dialTrimmed is dialFilled, less the first six records.
func dialTrimmed(t *testing.T) *Client {
	c := dialFilled(t, "")
	err := must(c.admin.DeleteRecords(t.Context(), kadm.Offsets{"t": {0: {Topic: "t", At: 6}}})).Error()
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestSpanOfDeletedRecordsIsEmpty(t *testing.T) {
	c := dialTrimmed(t)
	for span, want := range map[Span]bool{{0, 4}: true, {2, 6}: true, {2, 7}: false, {9, 10}: false, {10, 10}: true} {
		if got, err := c.IsEmpty(t.Context(), TopicPartition{"t", 0}, span); err != nil || got != want {
			t.Errorf("IsEmpty(%v) = %v, %v; want %v", span, got, err, want)
		}
	}
}

func TestDeletedRecordsAreNotLag(t *testing.T) {
	c := dialTrimmed(t)
	if err := c.Commit(t.Context(), "g", []Move{{TopicPartition: TopicPartition{"t", 0}, To: 2}}); err != nil {
		t.Fatal(err)
	}
	if group := must(c.DescribeGroup(t.Context(), "g")); group.Lag != 4 {
		t.Errorf("lag %d, want 4", group.Lag)
	}
}

func TestRecordsOnTheirWayFromTheBucketAreNoGap(t *testing.T) {
	s3, file := s3test.Start(t), filepath.Join(t.TempDir(), "broker.toml")
	err := os.WriteFile(file,
		[]byte(s3.TOML()+"upload_interval = '100ms'\n[kafka]\n'log.local.retention.ms' = 1\n"), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	c := dialFilled(t, file)
	const earliestLocal = -4
	for must(c.admin.ListOffsetsAfterMilli(t.Context(), earliestLocal, "t"))["t"][0].Offset < 10 {
		time.Sleep(10 * time.Millisecond)
	}
	s3.Delay(200 * time.Millisecond)
	if empty, err := c.IsEmpty(t.Context(), TopicPartition{"t", 0}, Span{0, 10}); empty || err != nil {
		t.Errorf("IsEmpty = %v, %v", empty, err)
	}
}
