// Package records moves records between a broker and the standard streams, for `skerry produce`, `skerry consume` and
// `skerry queue take`.
//
// A pipeline such as `skerry consume | skerry produce` must lose nothing when either side stops. So a consumer commits
// an offset only after its output is on the disk or has been read from the pipe, and a producer stops reading while the
// broker is stalled, and sends all that it has read before it exits.
package records

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"

	"skerry/cmd/skerry/internal/display"
)

// Format says how a record looks as bytes. The zero value is a value on each line.
type Format struct {
	KeySeparator string // each line is the key, this, and the value
	JSON         bool   // each line is a JSON object, which loses nothing
	Raw          bool   // the value alone, with no line ending
}

// jsonRecord has each text twice, because a JSON string holds only UTF-8.
type jsonRecord struct {
	Topic       string       `json:"topic"`
	Partition   *int32       `json:"partition"`
	Offset      int64        `json:"offset"`
	Timestamp   time.Time    `json:"timestamp"`
	Key         jsonText     `json:"key,omitzero"`
	KeyBase64   []byte       `json:"key_base64,omitempty"`
	Value       jsonText     `json:"value,omitzero"`
	ValueBase64 []byte       `json:"value_base64,omitempty"`
	Headers     []jsonHeader `json:"headers,omitempty"`
}

type jsonHeader struct {
	Key         *string  `json:"key,omitempty"`
	KeyBase64   []byte   `json:"key_base64,omitempty"`
	Value       jsonText `json:"value,omitzero"`
	ValueBase64 []byte   `json:"value_base64,omitempty"`
}

// jsonText is a string, a null, or absent. Any other JSON value is read as its own text.
type jsonText struct {
	present bool
	bytes   []byte
}

func (t jsonText) IsZero() bool { return !t.present }

func (t jsonText) MarshalJSON() ([]byte, error) {
	if t.bytes == nil {
		return []byte("null"), nil
	}
	var b bytes.Buffer
	err := display.JSON(&b, string(t.bytes))
	return b.Bytes(), err
}

func (t *jsonText) UnmarshalJSON(data []byte) error {
	t.present = true
	var text *string
	switch err := json.Unmarshal(data, &text); {
	case err != nil:
		t.bytes = bytes.Clone(data)
	case text != nil:
		t.bytes = []byte(*text)
	}
	return nil
}

func textOrBinary(b []byte) (jsonText, []byte) {
	if utf8.Valid(b) {
		return jsonText{true, b}, nil
	}
	return jsonText{}, b
}

func (t jsonText) or(binary []byte) []byte {
	if binary != nil {
		return binary
	}
	return t.bytes
}

// write prints a record: as text for a terminal, and otherwise exactly.
func (f Format) write(w *bufio.Writer, r *kgo.Record, terminal bool) error {
	if f.JSON {
		return display.JSON(w, toJSON(r))
	}
	key, value := r.Key, r.Value
	if terminal {
		key, value = []byte(display.Text(string(key))), []byte(display.Text(string(value)))
	}
	line := w.AvailableBuffer()
	if f.KeySeparator != "" {
		line = append(append(line, key...), f.KeySeparator...)
	}
	line = append(line, value...)
	if !f.Raw || terminal {
		line = append(line, '\n')
	}
	_, err := w.Write(line)
	return err
}

func toJSON(r *kgo.Record) jsonRecord {
	j := jsonRecord{Topic: r.Topic, Partition: &r.Partition, Offset: r.Offset}
	// A producer chooses the timestamp, and RFC 3339 has only four digits for the year.
	if t := r.Timestamp.UTC(); t.Year() >= 0 && t.Year() <= 9999 {
		j.Timestamp = t
	}
	j.Key, j.KeyBase64 = textOrBinary(r.Key)
	j.Value, j.ValueBase64 = textOrBinary(r.Value)
	for _, h := range r.Headers {
		header := jsonHeader{Key: &h.Key}
		if !utf8.ValidString(h.Key) {
			header = jsonHeader{KeyBase64: []byte(h.Key)}
		}
		header.Value, header.ValueBase64 = textOrBinary(h.Value)
		j.Headers = append(j.Headers, header)
	}
	return j
}

// parse makes a record of a line. It returns nil for a blank line that cannot be one.
func (f Format) parse(line []byte) (*kgo.Record, error) {
	switch {
	case !f.JSON && f.KeySeparator == "":
		return &kgo.Record{Value: bytes.Clone(line)}, nil
	case len(bytes.TrimSpace(line)) == 0:
		return nil, nil
	case f.JSON:
		return fromJSON(line)
	}
	key, value, ok := bytes.Cut(bytes.Clone(line), []byte(f.KeySeparator))
	if !ok {
		return nil, fmt.Errorf("there is no %q to end the key", f.KeySeparator)
	}
	if len(key) == 0 {
		key = nil // as a record without a key is printed
	}
	return &kgo.Record{Key: key, Value: value}, nil
}

func fromJSON(line []byte) (*kgo.Record, error) {
	var j jsonRecord
	decoder := json.NewDecoder(bytes.NewReader(line))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&j)
	switch _, after := decoder.Token(); {
	case err != nil:
	case !utf8.Valid(line):
		err = errors.New("it is not UTF-8")
	case !errors.Is(after, io.EOF):
		err = errors.New("more follows the first object")
	case !j.Value.present && j.ValueBase64 == nil:
		err = errors.New(`it has no "value"`) // a tombstone must be asked for
	case j.Partition != nil && *j.Partition < 0:
		return nil, errors.New(`its "partition" is negative`)
	case !j.Timestamp.IsZero() && !time.Unix(0, j.Timestamp.UnixNano()).Equal(j.Timestamp):
		// The Kafka client counts in nanoseconds, and would store another time.
		return nil, errors.New(`its "timestamp" is outside the years 1678 to 2261`)
	}
	if err != nil {
		return nil, fmt.Errorf(
			`%w; --json reads one {"key": ..., "value": ...} on each line, and without it each line is sent as it is`,
			err)
	}
	r := &kgo.Record{Key: j.Key.or(j.KeyBase64), Value: j.Value.or(j.ValueBase64), Timestamp: j.Timestamp}
	r.Partition = AnyPartition
	if j.Partition != nil {
		r.Partition = *j.Partition
	}
	for _, h := range j.Headers {
		key := string(h.KeyBase64)
		if h.Key != nil {
			key = *h.Key
		}
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: key, Value: h.Value.or(h.ValueBase64)})
	}
	return r, nil
}
