package share

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/catalog"
	"skerry/internal/catalog/settings"
	"skerry/internal/coordinator/share/window"
	"skerry/protocol"
	"skerry/storage"
)

// maxLetters are written in one step.
const maxLetters = 500

// causes holds Kafka's messages for dead letters. Kafka has none for expiry.
var causes = map[window.Cause]string{
	window.Rejected:  "Offset rejected by client.",
	window.Exhausted: "Offset delivery count exceeded the threshold.",
	window.Expired:   "Offset expired before it was delivered.",
}

// A letter is one dead record, with a span that covers only its offset.
type letter struct {
	window.Span
	content protocol.Record // if it is copied, and the log still has it
}

// writeLetters appends dead letters in the change that finishes their records, so each is written once.
func (q *queue) writeLetters(ctx context.Context, group *settings.Group) (pause time.Duration, err error) {
	if group.DeadLetterTopic == "" { // it has been unset since they died
		_, err := q.update(func(s *state, _ *storage.Change) error {
			for _, span := range s.window.Dead() {
				s.window.FinishDead(span.First, span.Last)
			}
			return nil
		})
		return 0, err
	}
	topic, err := q.env.deadLetterTopic(ctx, group.DeadLetterTopic, q.env.topics.TopicByID(q.TopicID))
	if err != nil {
		return 0, err
	}
	letters := q.nextLetters()
	if group.CopyDeadLetters {
		if letters, err = q.fillIn(letters, topic); len(letters) == 0 {
			return 0, err
		}
	}
	batch, count, err := q.batchOf(letters, topic)
	if count == 0 {
		return 0, err
	}
	_, err = q.update(func(s *state, change *storage.Change) error {
		if err := q.env.appendTo(change, topic, q.Index%int32(len(topic.Partitions)), batch); err != nil {
			return err
		}
		for _, l := range letters[:count] {
			s.window.FinishDead(l.First, l.First)
		}
		s.window.Totals.DeadLetters += int64(count)
		return nil
	})
	return 0, err
}

// withMaxMessageBytes lets a new dead-letter topic take the records of a source that allows larger ones than is usual.
func (env *queueEnv) withMaxMessageBytes(source *catalog.Topic, own settings.Values) settings.Values {
	const setting, headerRoom = "max.message.bytes", 4 << 10
	_, declared := own[setting]
	if source == nil || declared || source.Rules.MaxBatchBytes <= env.topics.Layers().Resolve(nil).Rules.MaxBatchBytes {
		return own
	}
	largest := int(env.store.Scale().LargestBatch())
	own = maps.Clone(own)
	own[setting] = strconv.Itoa(min(source.Rules.MaxBatchBytes, largest-headerRoom) + headerRoom)
	return own
}

// deadLetterTopic returns the named topic, or an error that says why the topic cannot take dead letters.
func (env *queueEnv) deadLetterTopic(ctx context.Context, name string, source *catalog.Topic) (*catalog.Topic, error) {
	prefix, create := env.topics.Layers().DeadLetterTopics()
	if !strings.HasPrefix(name, prefix) {
		return nil, fmt.Errorf("the topic name %q does not start with %q, the broker's errors.deadletterqueue.topic.name.prefix", name, prefix)
	}
	if create && env.topics.Topic(name) == nil {
		if err := env.topics.Edit(ctx, catalog.Commit, 1, func(d *catalog.Draft, _ int) error {
			partitions, own := env.topics.Defaults(name, settings.Values{settings.TakesDeadLetters: "true"})
			_, err := d.Create(name, partitions, env.withMaxMessageBytes(source, own))
			return err
		})[0]; err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
			return nil, fmt.Errorf("the topic %q cannot be created: %w", name, err)
		}
	}
	switch topic := env.topics.Topic(name); {
	case topic == nil:
		return nil, fmt.Errorf("the topic %q does not exist", name)
	case !topic.TakesDeadLetters:
		return nil, fmt.Errorf("the topic %q does not have %s=true", name, settings.TakesDeadLetters)
	default:
		return topic, nil
	}
}

func (q *queue) nextLetters() (letters []letter) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, span := range q.window.Dead() {
		for offset := span.First; offset <= span.Last && len(letters) < maxLetters; offset++ {
			letters = append(letters, letter{Span: window.Span{First: offset, Last: offset, State: span.State}})
		}
	}
	return letters
}

// A filler reads the contents of letters, in order.
type filler struct {
	topic   *catalog.Topic
	letters []letter
	done    int
	bytes   int64
}

// fillIn returns the first letters with their contents, and what kept it from the next.
func (q *queue) fillIn(letters []letter, topic *catalog.Topic) (_ []letter, err error) {
	f := filler{topic: topic, letters: letters}
	for err == nil && f.done < len(letters) && f.bytes < stepBytes {
		err = q.loadLetter(letters[f.done], f.fillFrom)
		if errors.Is(err, errDeletedRecord) {
			q.env.shell.Warn("a record was deleted before it could be copied to its dead letter", q.attributes("offset", letters[f.done].First)...)
			f.done, err = f.done+1, nil
		}
	}
	return letters[:f.done], err
}

var errDeletedRecord = errors.New("the log no longer has the record")

// loadLetter calls use with the batch that has a letter's record.
func (q *queue) loadLetter(l letter, use func(protocol.Batch) error) error {
	if l.Copy.IsSet() {
		entries, err := q.readLevel(l.Copy.Level, l.Copy.Offset)
		if err != nil {
			return err
		}
		if entries[0].IsLost() {
			return errDeletedRecord
		}
		return use(entries[0].Batch)
	}
	r, err := read(q.log, l.First, 0, false)
	defer r.Records.Release()
	if errors.Is(err, kerr.OffsetOutOfRange) || err == nil && !r.HasNext() {
		return errDeletedRecord
	}
	if err != nil {
		return err
	}
	b, err := r.Next()
	if err != nil {
		return err
	}
	return q.env.load(r, b, use)
}

// fillFrom fills in the next letters, for as long as the batch has their records.
func (f *filler) fillFrom(batch protocol.Batch) (tooLarge error) {
	before := f.done
	err := batch.Select(func(offset, size int64) bool {
		if f.done == len(f.letters) || f.letters[f.done].First != offset || f.bytes >= stepBytes {
			return false
		}
		f.bytes += size
		tooLarge = checkLetterSize(f.topic, offset, int(size))
		return tooLarge == nil
	}, func(r protocol.Record) bool {
		content := protocol.Record{Key: bytes.Clone(r.Key), Value: bytes.Clone(r.Value)}
		for _, h := range r.Headers {
			content.Headers = append(content.Headers, protocol.RecordHeader{Key: bytes.Clone(h.Key), Value: bytes.Clone(h.Value)})
		}
		f.letters[f.done].content = content
		f.done++
		return true
	})
	if err = errors.Join(err, tooLarge); err == nil && f.done == before {
		return errDeletedRecord // by compaction
	}
	return err
}

func checkLetterSize(topic *catalog.Topic, offset int64, size int) error {
	if size > topic.Rules.MaxBatchBytes {
		return fmt.Errorf("the dead letter for offset %d has %d bytes, and max.message.bytes of the topic %q is %d", offset, size, topic.Name, topic.Rules.MaxBatchBytes)
	}
	return nil
}

// batchOf returns a batch of the first letters that the topic can take. If that is none, it says why.
func (q *queue) batchOf(letters []letter, topic *catalog.Topic) (batch protocol.Batch, count int, err error) {
	var records []protocol.Record
	for _, l := range letters {
		if topic.Rules.RequireKeys && l.content.Key == nil {
			err = fmt.Errorf("the topic %q is compacted, and the dead letter for offset %d has no key", topic.Name, l.First)
			break
		}
		records = append(records, q.recordOf(l))
	}
	for count = len(records); count > 0; count /= 2 {
		batch = protocol.NewBatch(q.env.store.Clock().Now(), records[:count]...)
		if err = checkLetterSize(topic, letters[0].First, len(batch)); err == nil {
			break
		}
	}
	return batch, count, err
}

// recordOf adds the headers of KIP-1191 after the record's own.
func (q *queue) recordOf(l letter) protocol.Record {
	r := l.content
	r.Headers = slices.Clip(r.Headers)
	for _, h := range [][2]string{
		{"topic", q.topic},
		{"partition", strconv.Itoa(int(q.Index))},
		{"offset", strconv.FormatInt(l.First, 10)},
		{"group", q.group},
		{"delivery.count", strconv.Itoa(int(l.Deliveries))},
		{"message", causes[l.Cause]},
	} {
		r.Headers = append(r.Headers, protocol.RecordHeader{Key: []byte("__dlq.errors." + h[0]), Value: []byte(h[1])})
	}
	return r
}
