package client

import (
	"log/slog"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"skerry/server"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// dialTrimmed connects to a broker whose topic "t" has the offsets 0 to 9, less the first six.
func dialTrimmed(t *testing.T) *Client {
	broker := must(server.Start(server.Options{
		DataDir: t.TempDir(), Listen: "127.0.0.1:0", Admin: "off", Logger: slog.New(slog.DiscardHandler),
	}))
	t.Cleanup(func() { broker.Close() })
	c := must(Dial(t.Context(), Target{Broker: broker.Addr(), Timeout: time.Minute}))
	t.Cleanup(c.Close)
	must(c.CreateTopic(t.Context(), "t", 1, nil))
	for range 10 {
		must(c.kafka.ProduceSync(t.Context(), &kgo.Record{Topic: "t"}).First())
	}
	if err := must(c.admin.DeleteRecords(t.Context(), kadm.Offsets{"t": {0: {Topic: "t", At: 6}}})).Error(); err != nil {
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
