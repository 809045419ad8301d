package protocol

import (
	"io"

	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/protocol/internal/wire"
)

// The versions of Produce that ProduceParser and ProduceEncoder handle.
const (
	MinProduceVersion = 3
	MaxProduceVersion = 13

	firstFlexibleProduceVersion = 9
	produceWindowBytes          = 4 << 10
)

// ProduceParser reads a Produce request a partition at a time, from memory or
// as it arrives. The zero value is ready, and a reused one does not allocate.
//
//	err := p.Start(version, body) // or StartStream
//	for p.NextTopic() {
//		for p.NextPartition() {
//			records, err := p.Records(buf) // or leave them unread
//		}
//	}
//	err = p.Err()
type ProduceParser struct {
	// Set by Start and StartStream.
	TransactionalID    []byte // empty if there is none
	HasTransactionalID bool   // even an empty one
	Acks               int16
	TopicCount         int
	// ResponseBytes bounds the size of the response, apart from error messages. StartStream leaves it 0.
	ResponseBytes int

	// Set by NextTopic, and valid until its next call. Up to version 12 a
	// topic has only a name, and after that only an id.
	TopicName      []byte
	TopicID        [16]byte
	PartitionCount int

	// Set by NextPartition. Null records count as none.
	Partition   int32
	RecordBytes int

	version                    int16
	in                         wire.MessageReader
	stream                     io.LimitedReader
	window, name               []byte
	limits                     requestLimits
	topicsLeft, partitionsLeft int
	unreadBytes                int // of the current partition's records
	inRequest                  bool
	inTopic, inPartition       bool
}

// Start begins a request whose body is all in memory. It checks the shape of
// the whole body first, so after it has succeeded no other method fails.
func (p *ProduceParser) Start(version int16, body []byte) error {
	p.begin(version, body, nil, 0)
	for p.NextTopic() {
	}
	if err := p.Err(); err != nil {
		return err
	}
	const frameBytes, topicBytes, partitionBytes = 20, 22, 36 // each in the version that has it longest
	limits := p.limits
	p.begin(version, body, nil, 0)
	p.ResponseBytes = frameBytes + limits.topics*topicBytes + limits.nameBytes + limits.partitions*partitionBytes
	return nil
}

// StartStream begins a request whose body is head followed by restBytes of rest.
// Once NextTopic has returned false with no error, exactly those have been read.
func (p *ProduceParser) StartStream(version int16, head []byte, rest io.Reader, restBytes int) error {
	if p.window == nil {
		p.window = make([]byte, produceWindowBytes)
	}
	p.begin(version, head, rest, restBytes)
	return p.Err()
}

// Reset drops the references to the request's bytes, and keeps the parser's own buffers.
func (p *ProduceParser) Reset() {
	*p = ProduceParser{TransactionalID: p.TransactionalID, window: p.window, name: p.name}
}

func (p *ProduceParser) begin(version int16, head []byte, rest io.Reader, restBytes int) {
	*p = ProduceParser{
		TransactionalID: p.TransactionalID[:0], window: p.window, name: p.name, version: version, inRequest: true,
	}
	p.in.Reset(head)
	if rest != nil {
		p.stream = io.LimitedReader{R: rest, N: int64(restBytes)}
		p.in.ResetStream(head, &p.stream, p.window)
	}
	p.in.Flexible = version >= firstFlexibleProduceVersion
	if version < MinProduceVersion || version > MaxProduceVersion {
		p.in.Fail(errVersion)
	}
	id := p.in.NullableString()
	p.TransactionalID, p.HasTransactionalID = append(p.TransactionalID, id...), id != nil
	p.Acks = p.in.Int16()
	p.in.Int32() // the time to wait for replicas
	p.TopicCount = p.limits.topicCount(&p.in)
	p.topicsLeft = p.TopicCount
}

// NextTopic moves to the next topic, past whatever is left of this one.
func (p *ProduceParser) NextTopic() bool {
	if p.inTopic {
		for p.NextPartition() {
		}
		p.in.SkipTags()
		p.inTopic = false
	}
	if p.topicsLeft == 0 {
		p.finish()
		return false
	}
	p.topicsLeft--
	p.TopicName, p.TopicID, p.PartitionCount = p.limits.topic(&p.in, p.version, &p.name)
	p.partitionsLeft, p.inTopic = p.PartitionCount, true
	return p.in.Err() == nil
}

// NextPartition moves to the topic's next partition, past records that were not read.
func (p *ProduceParser) NextPartition() bool {
	if p.inPartition {
		p.in.Skip(p.unreadBytes)
		p.in.SkipTags()
		p.inPartition = false
	}
	if p.partitionsLeft == 0 {
		return false
	}
	p.partitionsLeft--
	p.Partition, p.RecordBytes = p.in.Int32(), max(p.in.Length(), 0)
	if p.RecordBytes > p.bytesLeft() {
		p.in.Fail(io.ErrUnexpectedEOF)
	}
	p.unreadBytes, p.inPartition = p.RecordBytes, true
	return p.in.Err() == nil
}

// Records returns the current partition's records, once. After Start they are
// part of the body, and buf is not used. After StartStream they are read into
// buf, whose capacity must be at least RecordBytes.
func (p *ProduceParser) Records(buf []byte) ([]byte, error) {
	size := p.unreadBytes
	p.unreadBytes = 0
	if p.stream.R == nil {
		return p.in.Take(size), p.Err()
	}
	p.in.ReadFull(buf[:size])
	return buf[:size], p.Err()
}

// Err returns why the request cannot be read. The connection is then of no more use.
func (p *ProduceParser) Err() error {
	return badRequest(RequestHeader{Key: kmsg.Produce.Int16(), Version: p.version}, p.in.Err())
}

func (p *ProduceParser) finish() {
	if p.inRequest {
		p.inRequest = false
		p.in.SkipTags()
		p.in.Skip(p.bytesLeft()) // Kafka too ignores bytes after the last field
	}
	if p.in.Err() == nil {
		p.in.Reset(nil) // an idle parser must not pin a large body
	}
}

func (p *ProduceParser) bytesLeft() int { return p.in.Buffered() + int(p.stream.N) }
