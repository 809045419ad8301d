package broker

import (
	"bytes"
	"errors"
	"log/slog"
	"net/netip"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/auth/quota"
	"skerry/internal/catalog"
	"skerry/internal/config"
	"skerry/internal/datadir"
	"skerry/protocol"
	"skerry/storage"
)

const withACLs = `
[security]
acls = true
[[acl]]
principal = "User:alice"
allow = ["read", "write", "create"]
topic = "open"
[[acl]]
principal = "User:alice"
allow = ["write"]
topic = "absent"
`

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openState(t *testing.T, text string) *State {
	t.Helper()
	s := openFirstState(t, text)
	t.Cleanup(s.Close)
	return s
}

// openFirstState opens a Node and its first State. The caller closes the State.
func openFirstState(t *testing.T, text string) *State {
	t.Helper()
	cfg, err := config.Parse(text, config.Overrides{DataDir: t.TempDir()})
	must(t, err)
	log := slog.New(slog.DiscardHandler)
	dir, err := datadir.Open(cfg, log)
	must(t, err)
	node, err := NewNode(cfg, log)
	must(t, err)
	must(t, node.OpenStore(dir, storage.Options{Tuning: StoreTuning(cfg)}))
	s, err := node.OpenState(Options{Config: cfg})
	must(t, err)
	t.Cleanup(func() { must(t, errors.Join(node.Close(), dir.Close())) })
	return s
}

func alice(s *State) *Caller {
	c := s.NewCaller(netip.MustParseAddr("127.0.0.1"))
	c.Principal = "User:alice"
	return &c
}

func writeOf(s *State, topic string, valueBytes int) *Write {
	now := s.Store.Clock().Now()
	batch := protocol.NewBatch(now, protocol.Record{Value: make([]byte, valueBytes)})
	return &Write{TopicName: topic, Records: batch, Now: now}
}

func TestAppendAppliesTheRules(t *testing.T) {
	s := openState(t, withACLs+"[[topic]]\nname = 'closed'")
	c := alice(s)
	found, missingPartition, damaged := writeOf(s, "", 1), writeOf(s, "open", 1), writeOf(s, "open", 1)
	found.Topic, missingPartition.Partition = s.Catalog.Topic("closed"), 1
	damaged.Records[len(damaged.Records)-2]++
	for name, refused := range map[string]struct {
		write *Write
		want  *kerr.Error
	}{
		"no right to write":              {writeOf(s, "closed", 1), kerr.TopicAuthorizationFailed},
		"no right to a topic found":      {found, kerr.TopicAuthorizationFailed},
		"no right to create":             {writeOf(s, "absent", 1), kerr.TopicAuthorizationFailed},
		"no such partition":              {missingPartition, kerr.UnknownTopicOrPartition},
		"more than max.message.bytes":    {writeOf(s, "open", 2<<20), kerr.MessageTooLarge},
		"a checksum that does not match": {damaged, kerr.CorruptMessage},
	} {
		if _, err := s.Append(t.Context(), c, refused.write); protocol.ErrorCode(err) != refused.want.Code {
			t.Errorf("%s: got %v, want %v", name, err, refused.want)
		}
	}
	if s.Catalog.Topic("absent") != nil {
		t.Error("a topic was created without the right")
	}

	w := writeOf(s, "open", 1)
	stored, err := s.Append(t.Context(), c, w)
	must(t, errors.Join(err, s.Store.Wait(t.Context(), stored.Seq)))
	if records, size := s.Produced(); stored.Offset != 0 || records != 1 || size != uint64(len(w.Records)) {
		t.Errorf("stored %+v, and counted %d records of %d bytes", stored, records, size)
	}
	read, err := s.Read(c, &Read{Topic: s.Catalog.Topic("open"), AtLeastOne: true})
	must(t, err)
	defer read.Records.Release()
	if read.Records.Len() != len(w.Records) {
		t.Errorf("read %d bytes, want %d", read.Records.Len(), len(w.Records))
	}
	_, err = s.Read(c, &Read{Topic: s.Catalog.Topic("closed")})
	if protocol.ErrorCode(err) != kerr.TopicAuthorizationFailed.Code {
		t.Errorf("a read without the right gave %v", err)
	}
}

func TestAppendCreatesNoTopicIfThatIsOff(t *testing.T) {
	s := openState(t, "[kafka]\n'auto.create.topics.enable' = false")
	_, err := s.Append(t.Context(), alice(s), writeOf(s, "new", 1))
	if protocol.ErrorCode(err) != kerr.UnknownTopicOrPartition.Code || s.Catalog.Topic("new") != nil {
		t.Errorf("got %v", err)
	}
}

func TestAppendChargesTheQuotaOnce(t *testing.T) {
	s := openState(t, "")
	limit := quota.Change{Rates: map[quota.Direction]float64{quota.Produce: 1000}}
	limit.User = quota.Part{Present: true, Name: "alice"}
	must(t, s.Quotas.Alter(t.Context(), catalog.Commit, "test", []quota.Change{limit})[0])
	c := alice(s)
	c.prepaid = 200_000 // as after ChargeProduce for a whole request
	for i, wantThrottled := range []bool{false, true} {
		_, err := s.Append(t.Context(), c, writeOf(s, "t", 150_000))
		must(t, err)
		if throttled := c.Throttled > 0; throttled != wantThrottled {
			t.Errorf("batch %d: throttled for %v", i, c.Throttled)
		}
	}
}

func TestAppendAllocatesNothing(t *testing.T) {
	for name, text := range map[string]string{"without ACLs": "", "with ACLs": withACLs} {
		s := openState(t, text)
		c, ctx, w := alice(s), t.Context(), writeOf(s, "open", 100)
		sent := bytes.Clone(w.Records)
		allocations := testing.AllocsPerRun(1000, func() {
			copy(w.Records, sent)
			if _, err := s.Append(ctx, c, w); err != nil {
				t.Fatal(err)
			}
		})
		if allocations > 0 {
			t.Errorf("%s: %v allocations", name, allocations)
		}
	}
}

// A dead letter has its record's headers, and must not expire because its record did.
func TestTheBrokersOwnBatchesAreStoredAsTheyAre(t *testing.T) {
	s := openState(t,
		"[[topic]]\nname = 'copies'\n'max.message.bytes' = 10\n'message.timestamp.type' = 'LogAppendTime'")
	topic := s.Catalog.Topic("copies")
	expired := protocol.RecordHeader{Key: []byte("skerry-ttl"), Value: []byte("1ms")}
	seq, err := s.appendAsBroker(topic, 0,
		protocol.NewBatch(7, protocol.Record{Headers: []protocol.RecordHeader{expired}}))
	must(t, errors.Join(err, s.Store.Wait(t.Context(), seq)))
	batches := 0
	must(t, topic.Partition(0).Scan(0, func(b protocol.Batch) error {
		batches++
		if b.IsScheduled() || b.MaxTimestamp() != 7 {
			t.Errorf("scheduled %v, with the time %d", b.IsScheduled(), b.MaxTimestamp())
		}
		return nil
	}))
	if records, _ := s.Produced(); batches != 1 || records != 0 {
		t.Errorf("%d batches are stored, and %d records count as produced", batches, records)
	}
}
