package records

import (
	"errors"
	"math"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"skerry/protocol"
)

// checkSchedule applies the broker's own check of the headers that delay or
// expire a record, because the Kafka client drops the message that names a bad one.
func checkSchedule(r *kgo.Record) error {
	var headers []protocol.RecordHeader
	for _, h := range r.Headers {
		if strings.HasPrefix(h.Key, "skerry-") {
			headers = append(headers, protocol.RecordHeader{Key: []byte(h.Key), Value: h.Value})
		}
	}
	if headers == nil {
		return nil
	}
	rules := protocol.Rules{LogAppendTime: true}
	_, err := rules.Admit(protocol.NewBatch(0, protocol.Record{Key: r.Key, Value: r.Value, Headers: headers}),
		math.MaxInt16, 0)
	if refusal, ok := errors.AsType[*protocol.Error](err); ok && len(refusal.Records) > 0 {
		return errors.New(strings.Replace(strings.TrimSuffix(refusal.Records[0].Message, "."), "Record 0",
			"the record", 1))
	}
	return err
}
