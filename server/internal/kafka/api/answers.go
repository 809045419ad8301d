package api

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/protocol"
)

// Explanation is like protocol.ErrorMessage, but returns nil for a bare code, for the answers in which Kafka sends no
// text.
func Explanation(err error) *string {
	if _, bare := err.(*kerr.Error); bare { //nolint:errorlint // a wrapped code comes with a text
		return nil
	}
	return protocol.ErrorMessage(err)
}

// PartitionAnswers gathers one answer for each partition, by topic, however often a request repeats either.
type PartitionAnswers[T any] struct {
	Topics []*topicAnswers[T]
	byName map[string]*topicAnswers[T]
}

type topicAnswers[T any] struct {
	Name       string
	Partitions []T
	position   map[int32]int
}

// At returns the partition's answer, which is valid until the next call.
func (a *PartitionAnswers[T]) At(topic string, partition int32) *T {
	if a.byName == nil {
		a.byName = map[string]*topicAnswers[T]{}
	}
	t := a.byName[topic]
	if t == nil {
		t = &topicAnswers[T]{Name: topic, position: map[int32]int{}}
		a.Topics, a.byName[topic] = append(a.Topics, t), t
	}
	if _, listed := t.position[partition]; !listed {
		t.position[partition] = len(t.Partitions)
		t.Partitions = append(t.Partitions, *new(T))
	}
	return &t.Partitions[t.position[partition]]
}
