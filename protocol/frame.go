package protocol

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/protocol/internal/layout"
	"skerry/protocol/internal/wire"
)

const (
	// maxDecodeCost is the most that DecodeCost allows one request.
	maxDecodeCost = 16 << 20

	// maxRequestTopics limits the topics that one Produce or Fetch request names.
	maxRequestTopics = 20_000
	// maxRequestPartitions limits the partitions that one Produce or Fetch request names.
	maxRequestPartitions = 100_000

	// maxRequestNameBytes limits the sum of the topic names, which the response repeats.
	maxRequestNameBytes = 2 << 20
	// firstTopicIDVersion is where both Produce and Fetch go from names to ids.
	firstTopicIDVersion = 13
	sizeBytes           = 4
)

var (
	errVersion        = errors.New("the version is not supported")
	errTooManyEntries = OverLimit("it names more than %d topics, %d partitions or %d bytes of topic names",
		maxRequestTopics, maxRequestPartitions, maxRequestNameBytes)
)

// firstFlexible holds each known key's first flexible version, which kmsg reveals only through a request.
var firstFlexible = func() map[int16]int16 {
	versions := make(map[int16]int16)
	for key := range int16(kmsg.MaxKey + 1) {
		request := kmsg.RequestForKey(key)
		if request == nil {
			continue
		}
		versions[key] = math.MaxInt16
		for version := request.MaxVersion(); version >= 0; version-- {
			request.SetVersion(version)
			if request.IsFlexible() {
				versions[key] = version
			}
		}
	}
	return versions
}()

// RequestHeader is what every request begins with.
type RequestHeader struct {
	Key, Version  int16
	CorrelationID int32
	// ClientID points into the frame. It is nil for null.
	ClientID []byte
}

// ParseRequestHeader splits a frame, without its size, into header and body. It does
// not check the version. The frame may be only the start of a request: if it
// ends within the header, the error wraps io.ErrUnexpectedEOF.
func ParseRequestHeader(frame []byte) (h RequestHeader, body []byte, err error) {
	var in wire.MessageReader
	in.Reset(frame)
	h.Key, h.Version, h.CorrelationID = in.Int16(), in.Int16(), in.Int32()
	first, known := firstFlexible[h.Key]
	if !known {
		return h, nil, fmt.Errorf("request header: unknown API key %d", h.Key)
	}
	h.ClientID = in.NullableString() // never in the flexible form
	in.Flexible = h.Version >= first
	in.SkipTags()
	if err := in.Err(); err != nil {
		return h, nil, fmt.Errorf("request header: %w", err)
	}
	return h, frame[in.Position():], nil
}

// DecodeCost returns an upper bound of what DecodeRequest will allocate, which
// can be a hundred times the size of the body. It refuses a body that is
// malformed or would cost more than 16 MiB, and spends no memory on it.
func DecodeCost(h RequestHeader, body []byte) (heapBytes int, err error) {
	shape := layout.Of(h.Key, h.Version)
	if shape == nil {
		return 0, badRequest(h, errVersion)
	}
	heapBytes, err = shape.Cost(body, maxDecodeCost)
	return heapBytes, badRequest(h, err)
}

// DecodeRequest decodes a body that DecodeCost has accepted. The request's
// strings are copies, but its byte slices point into body.
func DecodeRequest(h RequestHeader, body []byte) (kmsg.Request, error) {
	request := kmsg.RequestForKey(h.Key)
	if request == nil || h.Version < 0 || h.Version > request.MaxVersion() {
		return nil, badRequest(h, errVersion)
	}
	request.SetVersion(h.Version)
	if err := request.ReadFrom(body); err != nil {
		return nil, badRequest(h, err)
	}
	return request, nil
}

func badRequest(h RequestHeader, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s v%d request: %w", kmsg.NameForKey(h.Key), h.Version, err)
}

// AppendResponse appends a whole frame: size, header and body. It returns nil
// if a string in resp is too long for its version, and then there is nothing to
// do but close the connection.
func AppendResponse(dst []byte, correlationID int32, resp kmsg.Response) []byte {
	// A client must be able to read ApiVersions before it knows which versions are flexible.
	flexible := resp.IsFlexible() && resp.Key() != kmsg.ApiVersions.Int16()
	out := startResponse(dst, correlationID, flexible)
	frame := resp.AppendTo(out.Bytes)
	if frame != nil {
		setFrameSize(frame[len(dst):], 0)
	}
	return frame
}

// startResponse appends room for the size, and the response header.
func startResponse(dst []byte, correlationID int32, flexible bool) wire.Writer {
	out := wire.Writer{Bytes: dst, Flexible: flexible}
	out.Int32(0)
	out.Int32(correlationID)
	out.NoTags()
	return out
}

func setFrameSize(frame []byte, splicedBytes int) {
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-sizeBytes+splicedBytes))
}

// requestLimits counts what a Produce or Fetch request names against the limits.
type requestLimits struct {
	topics, partitions, nameBytes int
}

// topicCount reads the length of an array of topics.
func (w *requestLimits) topicCount(in *wire.MessageReader) int {
	return countUpTo(in, &w.topics, maxRequestTopics)
}

// topic reads a topic's name or id, and the length of its array of partitions.
// The name is a copy in nameBuf if there is one, and otherwise points into the input.
func (w *requestLimits) topic(
	in *wire.MessageReader, version int16, nameBuf *[]byte,
) (name []byte, id [16]byte, partitions int) {
	if version >= firstTopicIDVersion {
		id = in.UUID()
	} else {
		name = in.Text()
	}
	if nameBuf != nil && name != nil {
		*nameBuf = append((*nameBuf)[:0], name...)
		name = *nameBuf
	}
	w.nameBytes += len(name)
	if w.nameBytes > maxRequestNameBytes {
		in.Fail(errTooManyEntries)
	}
	return name, id, countUpTo(in, &w.partitions, maxRequestPartitions)
}

func countUpTo(in *wire.MessageReader, total *int, limit int) int {
	n := in.Count()
	if n > limit-*total {
		in.Fail(errTooManyEntries)
		return 0
	}
	*total += n
	return n
}
