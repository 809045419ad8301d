package server_test

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/protocol"
	"skerry/server"
)

// An operator has a broker of its own and one connection, with no client
// library between them to retry, reorder or choose versions.
type operator struct {
	t       *testing.T
	options server.Options
	broker  *server.Broker
	address string
	conn    net.Conn
}

// newOperator starts a broker with the given lines under [kafka].
func newOperator(t *testing.T, kafka string) *operator {
	t.Helper()
	t.Parallel()
	return startOperator(t, kafka)
}

func startOperator(t *testing.T, kafka string) *operator {
	t.Helper()
	o := &operator{
		t: t, options: server.Options{
			Config: "[kafka]\n" + kafka, DataDir: t.TempDir(), Listen: "127.0.0.1:0", Admin: "127.0.0.1:0",
		},
	}
	o.start()
	t.Cleanup(o.stop)
	return o
}

func (o *operator) must(err error) {
	o.t.Helper()
	if err != nil {
		o.t.Fatal(err)
	}
}

func (o *operator) start() {
	broker, err := server.Start(o.options)
	o.must(err)
	o.broker, o.address = broker, broker.Addr()
	o.conn, err = net.Dial("tcp", o.address)
	o.must(err)
}

func (o *operator) stop() {
	o.conn.Close()
	o.must(o.broker.Close())
}

func (o *operator) restart() {
	o.stop()
	o.start()
}

func (o *operator) try(version int16, req kmsg.Request) (kmsg.Response, error) {
	if err := o.send(framed(version, req)); err != nil {
		return nil, err
	}
	return o.receive(req)
}

func framed(version int16, req kmsg.Request) []byte {
	req.SetVersion(version)
	return kmsg.NewRequestFormatter().AppendRequest(nil, req, 1)
}

func (o *operator) send(frames []byte) error {
	o.conn.SetDeadline(time.Now().Add(time.Minute))
	_, err := o.conn.Write(frames)
	return err
}

// receive reads the response to req.
func (o *operator) receive(req kmsg.Request) (kmsg.Response, error) {
	var size uint32
	if err := binary.Read(o.conn, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	frame := make([]byte, size)
	if _, err := io.ReadFull(o.conn, frame); err != nil {
		return nil, err
	}
	resp, headerBytes := req.ResponseKind(), 4
	if resp.IsFlexible() {
		headerBytes++
	}
	return resp, resp.ReadFrom(frame[headerBytes:])
}

// request sends req in the given version, and returns its response.
func request[Response kmsg.Response](o *operator, version int16, req kmsg.Request) Response {
	o.t.Helper()
	resp, err := o.try(version, req)
	o.must(err)
	return resp.(Response)
}

// another returns an operator with a second connection to the same broker.
func (o *operator) another() *operator {
	other := *o
	var err error
	other.conn, err = net.Dial("tcp", o.address)
	o.must(err)
	o.t.Cleanup(func() { other.conn.Close() })
	return &other
}

// expect checks an error code. A nil want is success.
func (o *operator) expect(what any, code int16, want *kerr.Error) {
	o.t.Helper()
	if got := kerr.TypedErrorForCode(code); got != want {
		o.t.Errorf("%+v: got %v; want %v", what, got, want)
	}
}

// topicSpec takes settings as name, value, name, value.
func topicSpec(name string, partitions int32, settings ...string) kmsg.CreateTopicsRequestTopic {
	spec := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: partitions, ReplicationFactor: -1}
	for i := 0; i < len(settings); i += 2 {
		spec.Configs = append(spec.Configs,
			kmsg.CreateTopicsRequestTopicConfig{Name: settings[i], Value: &settings[i+1]})
	}
	return spec
}

func numberedSpecs(count int) (specs []kmsg.CreateTopicsRequestTopic) {
	for i := range count {
		specs = append(specs, topicSpec(fmt.Sprint("topic-", i), 1))
	}
	return specs
}

func (o *operator) tryCreate(specs ...kmsg.CreateTopicsRequestTopic) []kmsg.CreateTopicsResponseTopic {
	o.t.Helper()
	return request[*kmsg.CreateTopicsResponse](o, 7, &kmsg.CreateTopicsRequest{Topics: specs}).Topics
}

func (o *operator) create(specs ...kmsg.CreateTopicsRequestTopic) []kmsg.CreateTopicsResponseTopic {
	o.t.Helper()
	results := o.tryCreate(specs...)
	for _, result := range results {
		o.must(kerr.ErrorForCode(result.ErrorCode))
	}
	return results
}

// partitionCounts returns every topic's number of partitions.
func (o *operator) partitionCounts() map[string]int {
	o.t.Helper()
	counts := map[string]int{}
	for _, topic := range request[*kmsg.MetadataResponse](o, 13, &kmsg.MetadataRequest{}).Topics {
		counts[*topic.Topic] = len(topic.Partitions)
	}
	return counts
}

// produce appends records without keys to partition 0, and returns the error code.
func (o *operator) produce(topic string, records int) int16 {
	o.t.Helper()
	batch := protocol.NewBatch(time.Now().UnixMilli(), make([]protocol.Record, records)...)
	return request[*kmsg.ProduceResponse](o, 9, &kmsg.ProduceRequest{Acks: -1, Topics: []kmsg.ProduceRequestTopic{
		{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batch}}},
	}}).Topics[0].Partitions[0].ErrorCode
}

func (o *operator) expectEqual(what string, got, want any) {
	o.t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.IgnoreUnexported(kmsg.Tags{})); diff != "" {
		o.t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}
