package api

import (
	"errors"
	"log/slog"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/broker"
	"skerry/internal/health/refusals"
	"skerry/protocol"
)

func TestAnOldClientGetsAStorageErrorThatItKnows(t *testing.T) {
	state := &broker.State{Refusals: refusals.NewTracker(slog.New(slog.DiscardHandler))}
	c := &Client{state: state, route: &Route{Key: kmsg.Fetch, FirstWithStorageError: 6}}
	for _, test := range []struct {
		version     int16
		cause, want *kerr.Error
	}{
		{5, kerr.KafkaStorageError, kerr.NotLeaderForPartition},
		{6, kerr.KafkaStorageError, kerr.KafkaStorageError},
		{5, kerr.OffsetOutOfRange, kerr.OffsetOutOfRange},
	} {
		if got := c.RefusePartition(protocol.Errorf(test.cause, "refused"), test.version); !errors.Is(got, test.want) {
			t.Errorf("%s in version %d became %v", test.cause.Message, test.version, got)
		}
	}
}
