package protocol

import (
	"errors"

	"skerry/protocol/internal/wire"
)

// maxProduceDetailBytes is how much of a response may be messages. Further errors get only
// their code, so that a request full of bad batches cannot demand a huge answer.
const maxProduceDetailBytes = 8 << 10

// ProduceResult is the outcome for one partition. Kafka sends -1 for an offset
// or a time that does not apply.
type ProduceResult struct {
	Partition                                 int32
	Err                                       error
	BaseOffset, LogAppendTime, LogStartOffset int64
}

// ProduceEncoder writes a Produce response while the request is being read.
// Call Start, then Topic for each topic and Partition for each of its
// partitions, as many as were announced, and then Finish.
type ProduceEncoder struct {
	out     wire.Writer
	start   int
	version int16
	inTopic bool
	// detailBytes counts the messages so far.
	detailBytes int
}

// Start begins a frame at the end of dst.
func (e *ProduceEncoder) Start(dst []byte, correlationID int32, version int16, topicCount int) {
	out := startResponse(dst, correlationID, version >= firstFlexibleProduceVersion)
	out.Length(topicCount)
	*e = ProduceEncoder{out: out, start: len(dst), version: version}
}

// Cap returns the memory that the response takes so far.
func (e *ProduceEncoder) Cap() int { return cap(e.out.Bytes) }

// Topic begins a topic, under its name or its id as the version demands.
func (e *ProduceEncoder) Topic(name []byte, id [16]byte, partitionCount int) {
	e.endTopic()
	writeTopic(&e.out, e.version, name, id, partitionCount)
	e.inTopic = true
}

// Partition adds a partition's result. The code, message and record errors come from its Err.
func (e *ProduceEncoder) Partition(result ProduceResult) {
	e.out.Int32(result.Partition)
	e.out.Int16(ErrorCode(result.Err))
	e.out.Int64(result.BaseOffset)
	e.out.Int64(result.LogAppendTime)
	if e.version >= 5 {
		e.out.Int64(result.LogStartOffset)
	}
	if e.version >= 8 {
		e.details(result.Err)
	}
	e.out.NoTags()
}

// Finish returns dst with the whole frame appended.
func (e *ProduceEncoder) Finish(throttleMillis int32) []byte {
	e.endTopic()
	e.out.Int32(throttleMillis)
	e.out.NoTags()
	frame := e.out.Bytes
	setFrameSize(frame[e.start:], 0)
	*e = ProduceEncoder{}
	return frame
}

func (e *ProduceEncoder) details(err error) {
	if err == nil || e.detailBytes > maxProduceDetailBytes {
		e.out.Length(0)
		e.out.StringLength(-1)
		return
	}
	before := len(e.out.Bytes)
	var records []RecordError
	if refusal, ok := errors.AsType[*Error](err); ok {
		records = refusal.Records
	}
	e.out.Length(len(records))
	for _, record := range records {
		e.out.Int32(record.Index)
		wire.String(&e.out, record.Message)
		e.out.NoTags()
	}
	if message := *ErrorMessage(err); message != "" {
		wire.String(&e.out, message)
	} else {
		e.out.StringLength(-1) // so that the client shows its own text for the code
	}
	e.detailBytes += len(e.out.Bytes) - before
}

func (e *ProduceEncoder) endTopic() {
	if e.inTopic {
		e.out.NoTags()
	}
}

// writeTopic begins a topic in a Produce or Fetch response.
func writeTopic[S string | []byte](out *wire.Writer, version int16, name S, id [16]byte, partitionCount int) {
	if version >= firstTopicIDVersion {
		out.UUID(id)
	} else {
		wire.String(out, name)
	}
	out.Length(partitionCount)
}
