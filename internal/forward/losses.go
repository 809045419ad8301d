package forward

import (
	"context"
	"errors"
	"hash/crc32"
	"maps"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/broker/committed"
	"skerry/internal/health"
	"skerry/protocol"
)

// surveyInterval is how often a session asks whether the upstream still has its topics and their ends.
const surveyInterval = 10 * time.Minute

// A destination is an upstream partition.
type destination struct {
	topic     string
	partition int32
}

func (src *source) destination() destination {
	return destination{topic: src.topic.upstream, partition: src.cursor.Partition}
}

// topicSum is 0 for an upstream that has no topic ids.
func topicSum(id kadm.TopicID) uint32 {
	if id == (kadm.TopicID{}) {
		return 0
	}
	return crc32.ChecksumIEEE(id[:])
}

// surveyTopics forgets what is known of each upstream topic that is gone or has another id. It takes one request.
func (s *session) surveyTopics(ctx context.Context, topics []snapshot) error {
	request, ids := kmsg.NewPtrMetadataRequest(), map[string]kadm.TopicID{}
	for _, t := range topics {
		if _, asked := ids[t.upstream]; t.checked > 0 && !asked {
			ids[t.upstream] = kadm.TopicID{}
			request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &t.upstream})
		}
	}
	if len(ids) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, s.pace.patience)
	defer cancel()
	response, err := request.RequestWith(ctx, s.upstream.Client)
	if err != nil {
		return err
	}
	for _, t := range response.Topics {
		if t.Topic != nil && t.ErrorCode == 0 {
			ids[*t.Topic] = t.TopicID
		}
	}
	for _, t := range topics {
		if ids[t.upstream] != t.detail.ID {
			t.checked = 0
		}
	}
	return nil
}

// surveyEnds notes the upstream partitions that end before the last record that was sent to them.
func (s *session) surveyEnds(ctx context.Context) error {
	sent := map[destination]int64{}
	for _, src := range s.ready {
		if to := src.destination(); src.upstreamEnd > sent[to] {
			sent[to] = src.upstreamEnd
		}
	}
	ends, err := s.upstream.listEnds(ctx, s.pace.patience, sent, readUncommitted)
	if err != nil {
		return err
	}
	cuts := offsetsOf(ends)
	maps.DeleteFunc(cuts, func(to destination, end int64) bool { return end >= sent[to] })
	if err := s.noteCuts(ctx, s.ready, cuts); err != nil {
		return err
	}
	_, err = s.checkEpochs(ctx, s.ready, ends)
	return err
}

// checkArrivals ends the session if any parcel was given offsets that earlier records had.
func (s *session) checkArrivals(ctx context.Context, l *load) error {
	cuts := map[destination]int64{}
	for _, p := range l.parcels {
		if first := p.records[0].Offset; p.sendErr == nil && first >= 0 && first < p.src.upstreamEnd {
			if other, found := cuts[p.src.destination()]; !found || first < other {
				cuts[p.src.destination()] = first
			}
		}
	}
	if len(cuts) == 0 {
		return nil
	}
	return errors.Join(errStartOver, s.noteCuts(ctx, s.ready, cuts))
}

// noteCuts takes the records of a transaction that has lost its marker for lost too.
func (s *session) noteCuts(ctx context.Context, sources []*source, cuts map[destination]int64) error {
	s.saveCuts(sources, cuts)
	stable, err := s.upstream.listEnds(ctx, s.pace.patience, cuts, readCommitted)
	s.saveCuts(sources, offsetsOf(stable))
	return err
}

// saveCuts writes to the disk, since the records that revealed a loss may have made the partition as long as it was.
func (s *session) saveCuts(sources []*source, cuts map[destination]int64) {
	if len(cuts) == 0 {
		return
	}
	s.mu.Lock()
	for _, src := range sources {
		if end, found := cuts[src.destination()]; found && (src.cut == nil || end < *src.cut) {
			src.cut = &end
		}
	}
	s.mu.Unlock()
	s.saveHints()
}

// forgetCuts must come before anything more is sent, or a restart would take that for lost.
func (s *session) forgetCuts() {
	changed := false
	s.mu.Lock()
	for _, src := range s.ready {
		changed, src.cut = changed || src.cut != nil, nil
	}
	s.mu.Unlock()
	if changed {
		s.saveHints()
	}
}

const readUncommitted, readCommitted = 0, 1

// A partitionEnd is an upstream partition's next offset and its current leader epoch.
type partitionEnd struct {
	offset int64
	epoch  int32
}

func offsetsOf(ends map[destination]partitionEnd) map[destination]int64 {
	offsets := map[destination]int64{}
	for to, end := range ends {
		offsets[to] = end.offset
	}
	return offsets
}

// listEnds leaves out the partitions that give no answer.
func (u *upstream) listEnds(
	ctx context.Context, timeout time.Duration, wanted map[destination]int64, isolation int8,
) (map[destination]partitionEnd, error) {
	if len(wanted) == 0 {
		return nil, nil
	}
	byTopic := map[string][]kmsg.ListOffsetsRequestTopicPartition{}
	for to := range wanted {
		p := kmsg.NewListOffsetsRequestTopicPartition()
		p.Partition, p.Timestamp = to.partition, -1
		byTopic[to.topic] = append(byTopic[to.topic], p)
	}
	request := kmsg.NewPtrListOffsetsRequest()
	request.IsolationLevel = isolation
	for topic, partitions := range byTopic {
		request.Topics = append(request.Topics, kmsg.ListOffsetsRequestTopic{Topic: topic, Partitions: partitions})
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	ends := map[destination]partitionEnd{}
	for _, shard := range u.RequestSharded(ctx, request) {
		if shard.Err != nil {
			continue
		}
		for _, t := range shard.Resp.(*kmsg.ListOffsetsResponse).Topics {
			for _, p := range t.Partitions {
				if p.ErrorCode == 0 && p.Offset >= 0 {
					ends[destination{topic: t.Topic, partition: p.Partition}] = partitionEnd{p.Offset, p.LeaderEpoch}
				}
			}
		}
	}
	return ends, ctx.Err()
}

// mendLosses moves back the position of each source whose records the upstream has lost.
// The next session then sends them again, in order.
func (s *session) mendLosses(ctx context.Context) error {
	var moves []move
	var records []*kgo.Record
	for _, src := range s.ready {
		to, lost, err := s.positionBeforeLoss(ctx, src)
		if err != nil {
			return err
		}
		if !lost {
			continue
		}
		m, runs := move{src, to.Offset, to}, s.f.history.runs(src.lineage)
		moves, records = append(moves, m), append(records, s.positionRecords(m)...)
		records = append(records, s.book.removals(src.key(), runs[writerBefore(runs, to.Offset)+1:])...)
	}
	if len(moves) == 0 {
		s.forgetCuts()
		return nil
	}
	s.f.saveHistory(ctx)
	s.noteOffers(moves)
	if err := s.beginTransaction(); err != nil {
		return err
	}
	if err := s.endWith(ctx, records); err != nil {
		return err
	}
	for _, m := range moves {
		m.src.setAside = 0 // That record is tried again, since its copy may have been resent and lost with the rest.
	}
	s.noteCommitted(moves, 0)
	s.forgetCuts()
	signal(s.f.notesDue)
	return errStartOver
}

func (s *session) positionBeforeLoss(ctx context.Context, src *source) (to position, lost bool, err error) {
	t, topic := src.topic, topicSum(src.topic.detail.ID)
	s.mu.Lock()
	to = position{Offset: src.stored, Partition: src.cursor.Partition, coverage: src.covered}
	replaced := to.isOfAnotherTopic(t.detail.ID) && to.Offset > 0
	if !replaced {
		src.covered.Topic = topic
	}
	s.mu.Unlock()
	if !replaced && (src.cut == nil || *src.cut >= to.UpstreamEnd) {
		return to, false, nil
	}
	start, kind, gone := min(src.log.Bounds().Start, to.Offset), health.UpstreamTail, int64(0)
	if replaced {
		kind, gone = health.UpstreamReplaced, max(start-to.firstSent(), 0)
		to.Offset, to.Gaps = start, nil
	} else if to.Offset, err = s.offsetBeforeCut(ctx, src, to, *src.cut); err != nil {
		return to, false, err
	}
	if to.Offset <= start {
		to.Gaps = to.Gaps.with(0, start-1)
	}
	to.Topic, to.UpstreamEnd, to.Since = topic, 0, min(to.Since, to.Offset)
	s.log.Warn("the upstream has lost records, and is sent again those that the box still has",
		"topic", t.name, "partition", src.partition, "topic_replaced", replaced, "sending_from", to.Offset)

	s.mu.Lock()
	defer s.mu.Unlock()
	if replaced {
		src.missing, src.lost = nil, nil
	}
	s.f.Losses.Add(s.lossKey(kind, t.upstream), gone)
	return to, true, nil
}

// offsetBeforeCut returns where to go on from if the upstream partition has nothing of ours from end on. It is
// exact if the last record there can be read. Otherwise each offset that was lost is taken for one of our records.
func (s *session) offsetBeforeCut(ctx context.Context, src *source, at position, end int64) (int64, error) {
	start, from := src.log.Bounds().Start, at.Offset
	exact := int64(0)
	if may(src.topic.detail, kadm.OpRead) {
		reading, cancel := context.WithTimeout(ctx, s.pace.patience)
		defer cancel()
		last, err := s.lastRecordUpstream(reading, src, at, end, maxLookBack)
		if err == nil && last.same {
			// What lies between that record and the end may have taken the offsets of lost records.
			exact, end = last.offset+1, last.upstreamEnd
		}
	}
	for wanted := at.UpstreamEnd - end; wanted > 0 && from > start; {
		to := from
		from = max(to-max(wanted, (at.Offset-to)/4), start)
		_, err := committed.Each(ctx, src.log, from, to, s.f.maxRecordBytes(), func(r protocol.Record, whole bool) bool {
			if whole && src.filter.passes(r) && !at.Gaps.has(r.Offset) {
				wanted--
			}
			return true
		})
		if err != nil { // what cannot be read is reported when its turn comes
			return min(start, at.Offset), ctx.Err()
		}
	}
	return max(from, exact), nil
}
