package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/auth/quota"
	"skerry/internal/catalog"
	"skerry/protocol"
	"skerry/server/internal/conn"
	"skerry/storage"
)

const (
	// maxFetchWait caps a long poll, whose client may be long gone.
	maxFetchWait = 10 * time.Minute
	// keptFetchPartitions is the widest fetch whose memory a connection keeps for the next.
	keptFetchPartitions = 64
	// A fetch is charged fetchPartitionBytes for each partition. That bounds how many it may have.
	fetchPartitionBytes = 320
	// A long poll that has been charged looks this often for others who wait for memory.
	pressureInterval = 250 * time.Millisecond
	readCommitted    = 1
	// A response ends early rather than list more than maxAborted transactions.
	maxAborted = 4096
)

// fetching is the state of one Fetch request.
type fetching struct {
	request  protocol.FetchRequest
	wanted   []wanted
	found    []found // one for each wanted
	response protocol.FetchResponse
	splices  []conn.Splice
	watcher  *storage.Watcher
	timer    *time.Timer

	allowance quota.Allowance
}

// partitionKey names a partition as its request did: by topic name, or else by topic id.
type partitionKey struct {
	topic     string
	topicID   [16]byte
	partition int32
}

type wanted struct {
	key partitionKey
	protocol.FetchPartition
}

type found struct {
	protocol.FetchedPartition
	log     *storage.Log
	records storage.Records
}

func (s *session) fetch(ctx context.Context, header protocol.RequestHeader, body []byte) error {
	if s.fetching == nil {
		s.fetching = &fetching{watcher: s.Store.NewWatcher(), timer: time.NewTimer(maxFetchWait)}
	}
	f := s.fetching
	if err := f.request.Parse(header.Version, body); err != nil {
		return fmt.Errorf("read a Fetch request: %w", err)
	}
	width := s.fetchSessions.width(f.request.SessionID) + countPartitions(f.request.Topics) + countPartitions(f.request.Forgotten)
	if width+len(f.request.Topics)+len(f.request.Forgotten) > keptFetchPartitions {
		s.fetching = nil
	}
	if cost := width*fetchPartitionBytes + 2*len(body); !s.conn.TryCharge(cost) {
		f.request = protocol.FetchRequest{} // those who wait hold nothing that is not counted
		if err := errors.Join(s.conn.Charge(cost), f.request.Parse(header.Version, body)); err != nil {
			return fmt.Errorf("a Fetch of %d partitions: %w", width, err)
		}
	}
	f.wanted = s.appendWanted(f.wanted[:0], f.request.Topics)
	ticket, err := s.fetchSessions.begin(s.client.Principal, f, s.appendWanted(nil, f.request.Forgotten), s.settings().FetchSessionSlots, s.Store.Scale())
	// The wait may be long, and the topics' names point into the buffer.
	clear(f.request.Topics)
	clear(f.request.Forgotten)
	s.conn.ReleaseBuffer()

	f.response = protocol.FetchResponse{ErrorCode: protocol.ErrorCode(err), Partitions: f.response.Partitions[:0]}
	if err == nil {
		f.allowance = s.allowance(&s.client, quota.Fetch)
		s.poll(ctx, f)
		var granted bool
		if s.client.Throttled, granted = throttleFetch(f); granted {
			ticket.finish(f)
		} else {
			ticket.withhold(f)
		}
		f.response.ThrottleMillis = int32(s.client.Throttled.Milliseconds())
	}
	return s.sendFetched(header, f)
}

func countPartitions(topics []protocol.FetchTopic) (count int) {
	for i := range topics {
		count += len(topics[i].Partitions)
	}
	return count
}

func (s *session) appendWanted(list []wanted, topics []protocol.FetchTopic) []wanted {
	for _, t := range topics {
		key := partitionKey{topic: s.topicName(t.Name), topicID: t.ID}
		for _, p := range t.Partitions {
			key.partition = p.Partition
			list = append(list, wanted{key, p})
		}
	}
	return list
}

// topicName makes a string without allocating, unless there is no such topic. A name that repeats needs no look-up.
func (s *session) topicName(name []byte) string {
	if string(name) != s.fetchedTopic {
		known := s.Catalog.TopicByBytes(name)
		if known == nil {
			return string(name)
		}
		s.fetchedTopic = known.Name
	}
	return s.fetchedTopic
}

// poll reads until there is enough to answer with, or the time is up.
func (s *session) poll(ctx context.Context, f *fetching) {
	wait := min(time.Duration(f.request.MaxWaitMillis)*time.Millisecond, maxFetchWait)
	if s.readWanted(f) || wait <= 0 {
		return
	}
	for deadline := time.Now().Add(wait); ; {
		for i := range f.found {
			f.watcher.Watch(f.found[i].log, f.found[i].HighWatermark)
		}
		f.release()
		woken := s.awaitRecords(ctx, f, deadline)
		f.watcher.Reset()
		if s.readWanted(f) || !woken || s.conn.Charged() && s.conn.Pressure() || !time.Now().Before(deadline) {
			return
		}
	}
}

// awaitRecords reports whether a log has changed. It gives up early if others need its memory.
func (s *session) awaitRecords(ctx context.Context, f *fetching, deadline time.Time) bool {
	defer f.timer.Stop()
	for {
		wait := time.Until(deadline)
		if s.conn.Charged() {
			wait = min(wait, pressureInterval)
		}
		f.timer.Reset(wait)
		select {
		case <-f.watcher.Woken():
			return true
		case <-ctx.Done():
			return false
		case <-f.timer.C:
			if !time.Now().Before(deadline) || s.conn.Pressure() {
				return false
			}
		}
	}
}

// readWanted reads every partition, and reports whether the answer should not wait for more.
func (s *session) readWanted(f *fetching) (enough bool) {
	limit, total := min(int(f.request.MaxBytes), s.settings().FetchMaxBytes, f.allowance.Burst()), 0
	abortRoom := maxAborted
	var topic *catalog.Topic
	var missing error
	for i, w := range f.wanted {
		if i == 0 || w.key.topic != f.wanted[i-1].key.topic || w.key.topicID != f.wanted[i-1].key.topicID {
			topic, missing = s.FindTopic(&s.client.Caller, readTopic, []byte(w.key.topic), w.key.topicID, f.request.Version >= firstVersionWithTopicID)
		}
		result := found{log: topic.Partition(w.Partition)}
		result.Topic, result.TopicID, result.Partition = w.key.topic, w.key.topicID, w.Partition
		more, err := false, missing
		if result.log != nil {
			// The first batch of a response is sent whatever its size, so that a consumer can always advance.
			maxBytes := min(int(w.MaxBytes), limit-total)
			more, err = result.read(w.FetchPartition, maxBytes, total == 0, f.request.IsolationLevel)
			for len(result.Aborted) > abortRoom && maxBytes > 0 {
				maxBytes = min(maxBytes, result.RecordBytes) / 2
				result.records.Release()
				result.records, result.RecordBytes, result.Aborted = storage.Records{}, 0, nil
				more, err = result.read(w.FetchPartition, maxBytes, total == 0, f.request.IsolationLevel)
			}
			abortRoom -= len(result.Aborted)
		}
		if err != nil {
			s.noteRefusal(err)
			result.refuse(err, f.request.Version)
		}
		if result.log == nil || err == nil && f.request.IsolationLevel == readCommitted && result.Aborted == nil {
			result.Aborted = []protocol.AbortedTransaction{} // where Kafka sends an empty list and not null
		}
		f.found = append(f.found, result)
		total += result.RecordBytes
		enough = enough || more || err != nil || result.Diverged
	}
	return enough || len(f.wanted) == 0 || total >= int(f.request.MinBytes)
}

func (r *found) read(w protocol.FetchPartition, maxBytes int, first bool, isolation int8) (more bool, err error) {
	if w.CurrentLeaderEpoch >= 0 || w.LastFetchedEpoch >= 0 {
		if err := r.checkEpochs(w); err != nil || r.Diverged {
			return false, err
		}
	}
	var read storage.ReadResult
	if isolation == readCommitted {
		read, err = r.log.ReadCommitted(w.Offset, maxBytes, first)
	} else {
		read, err = r.log.Read(w.Offset, maxBytes, first)
	}
	r.setBounds(read.Bounds)
	r.records, r.RecordBytes, r.Aborted = read.Records, read.Records.Len(), read.Aborted
	return read.More, err
}

// checkEpochs notices a client that has read records which the log no longer has.
func (r *found) checkEpochs(w protocol.FetchPartition) error {
	bounds := r.log.Bounds()
	if err := checkLeaderEpoch(w.CurrentLeaderEpoch, bounds); err != nil || w.LastFetchedEpoch < 0 {
		return err
	}
	epoch, end := r.log.EpochEnd(w.LastFetchedEpoch)
	if epoch < 0 || w.Offset < bounds.Start {
		return kerr.OffsetOutOfRange
	}
	if r.Diverged = epoch < w.LastFetchedEpoch || end < w.Offset; r.Diverged {
		r.setBounds(bounds)
		r.DivergingEpoch = protocol.EpochEnd{Epoch: epoch, EndOffset: end}
	}
	return nil
}

func (r *found) setBounds(b storage.Bounds) {
	r.HighWatermark, r.LastStableOffset, r.LogStartOffset = b.End, b.Stable, b.Start
}

func (r *found) refuse(err error, version int16) {
	if version < firstFetchWithStorageError {
		err = withoutStorageError(err)
	}
	r.ErrorCode, r.HighWatermark, r.LastStableOffset, r.LogStartOffset = protocol.ErrorCode(err), -1, -1, -1
}

func (s *session) sendFetched(header protocol.RequestHeader, f *fetching) error {
	s.traffic.answered(kmsg.Fetch, f.response.ErrorCode)
	for i := range f.found {
		s.traffic.answered(kmsg.Fetch, f.found[i].ErrorCode)
		f.response.Partitions = append(f.response.Partitions, f.found[i].FetchedPartition)
	}
	s.reply = f.response.AppendTo(s.reply[:0], header.CorrelationID, header.Version)
	for i, p := range f.response.Partitions {
		if p.RecordBytes > 0 {
			f.splices = append(f.splices, conn.Splice{At: p.RecordsAt, Records: f.found[i].records})
		} else {
			f.found[i].records.Release()
		}
	}
	// A slow reader keeps only the reply and its records.
	clear(f.found)
	clear(f.response.Partitions)
	if f.found = f.found[:0]; s.fetching != f {
		*f = fetching{splices: f.splices}
	}
	err := s.conn.Send(s.reply, f.splices)
	for i := range f.splices {
		f.splices[i].Records.Release()
	}
	clear(f.splices)
	f.splices = f.splices[:0]
	return err
}

func (f *fetching) release() {
	for i := range f.found {
		f.found[i].records.Release()
	}
	clear(f.found)
	f.found = f.found[:0]
}
