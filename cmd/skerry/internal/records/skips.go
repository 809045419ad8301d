package records

import (
	"context"
	"fmt"
	"io"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"skerry/cmd/skerry/internal/client"
)

// skips warns about records that were deleted before a group had read them, which the Kafka client skips silently.
type skips struct {
	broker   *client.Client
	group    string
	warnings io.Writer

	mu   sync.Mutex // a member is given its partitions on another goroutine
	next map[client.TopicPartition]int64
}

// begin checks the offsets at which the group takes up partitions.
func (s *skips) begin(ctx context.Context, starts startOffsets) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for topic, partitions := range starts {
		spans, _ := s.broker.Spans(ctx, []string{topic}, client.Earliest, "") // or else the first fetch tells
		for partition, start := range partitions {
			p := client.TopicPartition{Topic: topic, Partition: partition}
			s.next[p] = start.EpochOffset().Offset
			s.skipTo(p, spans[p].Next)
		}
	}
}

// check examines a gap in the offsets between two fetches. A gap above the log's start comes from compaction or an
// aborted transaction, and is not a loss.
func (s *skips) check(fetched kgo.FetchTopicPartition) {
	if len(fetched.Records) == 0 {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	p := client.TopicPartition{Topic: fetched.Topic, Partition: fetched.Partition}
	s.skipTo(p, min(fetched.Records[0].Offset, fetched.LogStartOffset))
	s.next[p] = fetched.Records[len(fetched.Records)-1].Offset + 1
}

func (s *skips) skipTo(p client.TopicPartition, start int64) {
	if from, known := s.next[p]; known && from >= 0 && start > from {
		fmt.Fprintf(s.warnings, "Group %q skips offsets %d to %d in partition %d of %q: they were deleted unread.\n",
			s.group, from, start-1, p.Partition, p.Topic)
		s.next[p] = start
	}
}
