package catalog

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"skerry/internal/catalog/settings"
	"skerry/internal/catalog/topicname"
	"skerry/protocol"
	"skerry/storage"
)

// A record's key says what it is about, and its value is the whole state of
// that thing as JSON, so only the last record of a key matters:
//
//	topic/NAME       {"version":1,"id":"…","logs":[7,8],"settings":{"retention.ms":"1000"}}
//	settings/broker  {"version":1,"settings":{"log.retention.ms":"1000"}}
//	settings/cluster the same
//	KIND/NAME        {"version":1,"value":…}, for a Table
//
// A null value deletes a topic or a table's record.
const (
	formatVersion = 1

	topicPrefix = "topic/"
	nodeKey     = "settings/broker"
	clusterKey  = "settings/cluster"
)

type record struct {
	key   string
	state *state // nil for a deletion
}

type state struct {
	Version  int             `json:"version"`
	ID       topicID         `json:"id,omitzero"`
	Logs     []storage.LogID `json:"logs,omitempty"` // by partition
	Settings settings.Values `json:"settings,omitempty"`
	Value    json.RawMessage `json:"value,omitempty"`
}

// A topicID is written as Kafka's tools show it.
type topicID [16]byte

func (id topicID) MarshalText() ([]byte, error) {
	return base64.RawURLEncoding.AppendEncode(nil, id[:]), nil
}

func (id *topicID) UnmarshalText(text []byte) error {
	raw, err := base64.RawURLEncoding.AppendDecode(nil, text)
	if err != nil || len(raw) != len(id) {
		return fmt.Errorf("%q is not a topic id", text)
	}
	*id = topicID(raw)
	return nil
}

func (r record) encode() protocol.Record {
	encoded := protocol.Record{Key: []byte(r.key)}
	if r.state != nil {
		r.state.Version = formatVersion
		encoded.Value, _ = json.Marshal(r.state) // none of its types can fail
	}
	return encoded
}

// ErrNewer is why a record of an unknown kind or format stops start-up.
var ErrNewer = errors.New("a newer version of Skerry wrote it: run that version")

func decode(key string, value []byte) (record, error) {
	var s state
	err := json.Unmarshal(value, &s)
	name, isTopic := strings.CutPrefix(key, topicPrefix)
	_, _, inTable := kindOf(key)
	switch {
	case s.Version > formatVersion: // first, because a newer format need not fit our types
		err = fmt.Errorf("its format is %d and ours is %d, so %w", s.Version, formatVersion, ErrNewer)
	case err != nil:
	case s.Version < 1:
		err = errors.New("it has no version")
	case inTable: // OpenTable checks the value
	case key == nodeKey || key == clusterKey:
		err = settings.CheckDynamic(s.Settings)
	case !isTopic:
		err = fmt.Errorf("its kind is unknown, so %w", ErrNewer)
	case s.ID == topicID{} || len(s.Logs) == 0:
		err = errors.New("it lacks the topic's id or partitions")
	default:
		err = errors.Join(topicname.Check(name), settings.CheckEach(s.Settings))
	}
	if err != nil {
		return record{}, fmt.Errorf("record %q: %w", key, err)
	}
	return record{key, &s}, nil
}

// latestValues returns the last value of every key in a compacted log that is not deleted.
func latestValues(log *storage.Log) (map[string][]byte, error) {
	latest := map[string][]byte{}
	err := log.Scan(log.Bounds().Start, func(batch protocol.Batch) error {
		if !batch.ChecksumOK() {
			return fmt.Errorf("the batch at offset %d is damaged", batch.BaseOffset())
		}
		return batch.Records(func(r protocol.Record) bool {
			if r.Value == nil {
				delete(latest, string(r.Key))
			} else {
				latest[string(r.Key)] = bytes.Clone(r.Value)
			}
			return true
		})
	})
	if err != nil {
		return nil, err
	}
	return latest, nil
}

// readLatest decodes the latest records, in the order of their keys. That puts
// the broker's settings before the topics that inherit them.
func readLatest(log *storage.Log) ([]record, error) {
	latest, err := latestValues(log)
	if err != nil {
		return nil, err
	}
	records := make([]record, len(latest))
	for i, key := range slices.Sorted(maps.Keys(latest)) {
		if records[i], err = decode(key, latest[key]); err != nil {
			return nil, err
		}
	}
	return records, nil
}
