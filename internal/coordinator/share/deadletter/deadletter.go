// Package deadletter builds the dead letters of KIP-1191: the records that a share group writes to another topic for
// those that it has given up. It finds or creates that topic, copies the original records if asked to, and makes the
// batch. The caller appends the batch in the change that finishes the originals, so that each is written once.
package deadletter

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/base/memory"
	"skerry/internal/catalog"
	"skerry/internal/catalog/settings"
	"skerry/internal/coordinator/share/window"
	"skerry/protocol"
)

// ErrDeleted means that the original of a dead letter is no longer stored.
var ErrDeleted = errors.New("the log no longer has the record")

// A Source is the share partition that dead letters come from.
type Source struct {
	Group, Topic string
	Partition    int32
}

// causes holds Kafka's messages for dead letters. Kafka has none for expiry.
var causes = map[window.Cause]string{
	window.Rejected:  "Offset rejected by client.",
	window.Exhausted: "Offset delivery count exceeded the threshold.",
	window.Expired:   "Offset expired before it was delivered.",
}

// A Letter is one dead record, with a span that covers only its offset.
type Letter struct {
	window.Span
	content protocol.Record // if it is copied, and the log still has it
}

// Topic returns the named topic, which it creates if the broker allows that, or an error that says why the topic
// cannot take dead letters.
func Topic(
	ctx context.Context, topics *catalog.Catalog, scale memory.Scale, name string, source *catalog.Topic,
) (*catalog.Topic, error) {
	prefix, create := topics.Layers().DeadLetterTopics()
	if !strings.HasPrefix(name, prefix) {
		return nil, fmt.Errorf("the topic name %q does not start with %q, the broker's "+
			"errors.deadletterqueue.topic.name.prefix", name, prefix)
	}
	if create && topics.Topic(name) == nil {
		if err := topics.Edit(ctx, catalog.Commit, 1, func(d *catalog.Draft, _ int) error {
			partitions, own := topics.Defaults(name, settings.Values{settings.TakesDeadLetters: "true"})
			_, err := d.Create(name, partitions, withMaxMessageBytes(topics, scale, source, own))
			return err
		})[0]; err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
			return nil, fmt.Errorf("the topic %q cannot be created: %w", name, err)
		}
	}
	switch topic := topics.Topic(name); {
	case topic == nil:
		return nil, fmt.Errorf("the topic %q does not exist", name)
	case !topic.TakesDeadLetters:
		return nil, fmt.Errorf("the topic %q does not have %s=true", name, settings.TakesDeadLetters)
	default:
		return topic, nil
	}
}

// withMaxMessageBytes lets a new dead-letter topic take the records of a source that allows larger ones than is usual.
func withMaxMessageBytes(
	topics *catalog.Catalog, scale memory.Scale, source *catalog.Topic, own settings.Values,
) settings.Values {
	const setting, headerRoom = "max.message.bytes", 4 << 10
	_, declared := own[setting]
	if source == nil || declared || source.Rules.MaxBatchBytes <= topics.Layers().Resolve(nil).Rules.MaxBatchBytes {
		return own
	}
	largest := int(scale.LargestBatch())
	own = maps.Clone(own)
	own[setting] = strconv.Itoa(min(source.Rules.MaxBatchBytes, largest-headerRoom) + headerRoom)
	return own
}

// Fill copies the original records into the first letters, up to about maxBytes. It returns those letters, and what
// kept it from the next. load must call use with the batch that has a letter's record, or return ErrDeleted.
// A letter whose original has been deleted stays without content, and deleted is called with its offset.
func Fill(
	letters []Letter, topic *catalog.Topic, maxBytes int64,
	load func(l Letter, use func(protocol.Batch) error) error, deleted func(offset int64),
) (_ []Letter, err error) {
	f := filler{topic: topic, letters: letters, maxBytes: maxBytes}
	for err == nil && f.done < len(letters) && f.bytes < maxBytes {
		err = load(letters[f.done], f.fillFrom)
		if errors.Is(err, ErrDeleted) {
			deleted(letters[f.done].First)
			f.done, err = f.done+1, nil
		}
	}
	return letters[:f.done], err
}

// A filler reads the contents of letters, in order.
type filler struct {
	topic           *catalog.Topic
	letters         []Letter
	done            int
	bytes, maxBytes int64
}

// fillFrom fills in the next letters, for as long as the batch has their records.
func (f *filler) fillFrom(batch protocol.Batch) (tooLarge error) {
	before := f.done
	err := batch.Select(func(offset, size int64) bool {
		if f.done == len(f.letters) || f.letters[f.done].First != offset || f.bytes >= f.maxBytes {
			return false
		}
		f.bytes += size
		tooLarge = checkLetterSize(f.topic, offset, int(size))
		return tooLarge == nil
	}, func(r protocol.Record) bool {
		content := protocol.Record{Key: bytes.Clone(r.Key), Value: bytes.Clone(r.Value)}
		for _, h := range r.Headers {
			content.Headers = append(content.Headers,
				protocol.RecordHeader{Key: bytes.Clone(h.Key), Value: bytes.Clone(h.Value)})
		}
		f.letters[f.done].content = content
		f.done++
		return true
	})
	if err = errors.Join(err, tooLarge); err == nil && f.done == before {
		return ErrDeleted // by compaction
	}
	return err
}

// Batch returns a batch of the first letters that the topic can take. If that is none, the error says why.
func (s Source) Batch(letters []Letter, topic *catalog.Topic, now int64) (batch protocol.Batch, count int, err error) {
	var records []protocol.Record
	for _, l := range letters {
		if topic.Rules.RequireKeys && l.content.Key == nil {
			err = fmt.Errorf("the topic %q is compacted, and the dead letter for offset %d has no key",
				topic.Name, l.First)
			break
		}
		records = append(records, s.recordOf(l))
	}
	for count = len(records); count > 0; count /= 2 {
		batch = protocol.NewBatch(now, records[:count]...)
		if err = checkLetterSize(topic, letters[0].First, len(batch)); err == nil {
			break
		}
	}
	return batch, count, err
}

func checkLetterSize(topic *catalog.Topic, offset int64, size int) error {
	if size > topic.Rules.MaxBatchBytes {
		return fmt.Errorf("the dead letter for offset %d has %d bytes, and max.message.bytes of the topic %q is %d",
			offset, size, topic.Name, topic.Rules.MaxBatchBytes)
	}
	return nil
}

// recordOf adds the headers of KIP-1191 after the record's own.
func (s Source) recordOf(l Letter) protocol.Record {
	r := l.content
	r.Headers = slices.Clip(r.Headers)
	for _, h := range [][2]string{
		{"topic", s.Topic},
		{"partition", strconv.Itoa(int(s.Partition))},
		{"offset", strconv.FormatInt(l.First, 10)},
		{"group", s.Group},
		{"delivery.count", strconv.Itoa(int(l.Deliveries))},
		{"message", causes[l.Cause]},
	} {
		r.Headers = append(r.Headers, protocol.RecordHeader{Key: []byte("__dlq.errors." + h[0]), Value: []byte(h[1])})
	}
	return r
}
