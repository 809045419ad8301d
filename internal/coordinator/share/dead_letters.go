package share

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/catalog/settings"
	"skerry/internal/coordinator/share/deadletter"
	"skerry/internal/coordinator/share/window"
	"skerry/protocol"
	"skerry/storage"
)

// maxLetters bounds the dead letters that one step writes.
const maxLetters = 500

// writeLetters appends dead letters in the change that finishes their records, so each is written once.
func (q *queue) writeLetters(ctx context.Context, group *settings.Group) (pause time.Duration, err error) {
	if group.DeadLetterTopic == "" { // The setting has been removed since the records were given up.
		_, err := q.update(func(s *state, _ *storage.Change) error {
			for _, span := range s.window.Dead() {
				s.window.FinishDead(span.First, span.Last)
			}
			return nil
		})
		return 0, err
	}
	source := q.env.topics.TopicByID(q.TopicID)
	topic, err := deadletter.Topic(ctx, q.env.topics, q.env.store.Scale(), group.DeadLetterTopic, source)
	if err != nil {
		return 0, err
	}
	letters := q.nextLetters()
	if group.CopyDeadLetters {
		letters, err = deadletter.Fill(letters, topic, stepBytes, q.loadLetter, func(offset int64) {
			q.env.shell.Warn("a record was deleted before it could be copied to its dead letter",
				q.attributes("offset", offset)...)
		})
		if len(letters) == 0 {
			return 0, err
		}
	}
	from := deadletter.Source{Group: q.group, Topic: q.topic, Partition: q.Index}
	batch, count, err := from.Batch(letters, topic, q.env.store.Clock().Now())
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

func (q *queue) nextLetters() (letters []deadletter.Letter) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, span := range q.window.Dead() {
		for offset := span.First; offset <= span.Last && len(letters) < maxLetters; offset++ {
			letters = append(letters,
				deadletter.Letter{Span: window.Span{First: offset, Last: offset, State: span.State}})
		}
	}
	return letters
}

// loadLetter calls use with the batch that has a letter's record.
func (q *queue) loadLetter(l deadletter.Letter, use func(protocol.Batch) error) error {
	if l.Copy.IsSet() {
		entries, err := q.readLevel(l.Copy.Level, l.Copy.Offset)
		if err != nil {
			return err
		}
		if entries[0].IsLost() {
			return deadletter.ErrDeleted
		}
		return use(entries[0].Batch)
	}
	r, err := read(q.log, l.First, 0, false)
	defer r.Records.Release()
	if errors.Is(err, kerr.OffsetOutOfRange) || err == nil && !r.HasNext() {
		return deadletter.ErrDeleted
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
