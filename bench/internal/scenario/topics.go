package scenario

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"skerry/bench/internal/load"
	"skerry/bench/internal/report"
)

type topic struct {
	load.Topic
	broker *broker
}

// newTopic makes a topic that is deleted when the scenario ends.
func (b *bench) newTopic(ctx context.Context, br *broker, c report.Contender, partitions int) (load.Topic, error) {
	var configs map[string]string
	if c == report.KafkaFsync {
		configs = map[string]string{"flush.messages": "1"}
	}
	b.topicCount++
	created, err := load.CreateTopic(ctx, br.Addr, fmt.Sprintf("%s%d", b.scenario, b.topicCount), partitions, configs)
	if err != nil {
		return created, br.blame(err)
	}
	b.topics = append(b.topics, topic{created, br})
	return created, nil
}

// newTopics makes a topic for each contender that is a broker.
func (b *bench) newTopics(ctx context.Context, contenders []report.Contender, partitions int) (map[report.Contender]load.Topic, error) {
	topics := map[report.Contender]load.Topic{}
	for _, c := range contenders {
		if br := b.broker(c); br != nil {
			created, err := b.newTopic(ctx, br, c, partitions)
			if err != nil {
				return nil, err
			}
			topics[c] = created
		}
	}
	return topics, nil
}

// keep spares a topic from deletion at the end of the scenario.
func (b *bench) keep(kept load.Topic) {
	b.topics = slices.DeleteFunc(b.topics, func(t topic) bool { return t.Topic == kept })
}

func (b *bench) deleteTopics(ctx context.Context) (err error) {
	for len(b.topics) > 0 {
		err = errors.Join(err, b.deleteTopic(ctx, b.topics[0].broker, b.topics[0].Topic))
	}
	return err
}

// deleteTopic also waits for Kafka to remove the partitions' folders, which it
// does after a pause in which it looks idle.
func (b *bench) deleteTopic(ctx context.Context, br *broker, t load.Topic) error {
	b.keep(t)
	if err := t.Delete(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, 2*time.Minute, fmt.Errorf("the files of topic %s were not removed", t.Name))
	defer cancel()
	for {
		entries, err := os.ReadDir(br.DataDir)
		if err != nil || !slices.ContainsFunc(entries, func(e os.DirEntry) bool { return strings.HasPrefix(e.Name(), t.Name+"-") }) {
			return err
		}
		if err := load.Sleep(ctx, 50*time.Millisecond); err != nil {
			return err
		}
	}
}
