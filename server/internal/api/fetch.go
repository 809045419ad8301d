package api

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/catalog"
	"skerry/protocol"
	"skerry/server/internal/conn"
	"skerry/storage"
)

const (
	// maxFetchWait caps a long poll, whose client may be long gone.
	maxFetchWait = 10 * time.Minute
	// keptFetchPartitions is the widest fetch whose memory a connection keeps for the next.
	keptFetchPartitions = 128
	readCommitted       = 1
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
	f.wanted = s.appendWanted(f.wanted[:0], f.request.Topics)
	ticket, err := s.fetchSessions.begin(f, s.appendWanted(nil, f.request.Forgotten), s.Settings.FetchSessionSlots)
	s.conn.Release() // the wait may be long

	f.response = protocol.FetchResponse{ErrorCode: protocol.ErrorCode(err), Partitions: f.response.Partitions[:0]}
	if err == nil {
		s.poll(ctx, f)
		ticket.finish(f)
	}
	err = s.sendFetched(header, f)
	if f.release(); len(f.wanted) > keptFetchPartitions {
		s.fetching = nil
	}
	return err
}

func (s *session) appendWanted(list []wanted, topics []protocol.FetchTopic) []wanted {
	for _, t := range topics {
		key := partitionKey{topicID: t.ID}
		if known := s.Catalog.TopicByBytes(t.Name); known != nil {
			key.topic = known.Name
		} else {
			key.topic = string(t.Name)
		}
		for _, p := range t.Partitions {
			key.partition = p.Partition
			list = append(list, wanted{key, p})
		}
	}
	return list
}

// poll reads until there is enough to answer with, or the time is up.
func (s *session) poll(ctx context.Context, f *fetching) {
	wait := min(time.Duration(f.request.MaxWaitMillis)*time.Millisecond, maxFetchWait)
	if s.readWanted(f) || wait <= 0 {
		return
	}
	f.timer.Reset(wait)
	defer f.timer.Stop()
	for over := false; ; {
		for i := range f.found {
			f.watcher.Watch(f.found[i].log, f.found[i].HighWatermark)
		}
		f.release()
		select {
		case <-f.watcher.Woken():
		case <-f.timer.C:
			over = true
		case <-ctx.Done():
			over = true
		}
		f.watcher.Reset()
		if s.readWanted(f) || over {
			return
		}
	}
}

// readWanted reads every partition, and reports whether the answer should not wait for more.
func (s *session) readWanted(f *fetching) (enough bool) {
	limit, total := min(int(f.request.MaxBytes), s.Settings.FetchMaxBytes), 0
	var topic *catalog.Topic
	var missing error
	for i, w := range f.wanted {
		if i == 0 || w.key.topic != f.wanted[i-1].key.topic || w.key.topicID != f.wanted[i-1].key.topicID {
			topic, missing = s.findTopic([]byte(w.key.topic), w.key.topicID, f.request.Version >= 13)
		}
		result := found{log: topic.Partition(w.Partition)}
		result.Topic, result.TopicID, result.Partition = w.key.topic, w.key.topicID, w.Partition
		more, err := false, missing
		if result.log != nil {
			// The first batch of a response is sent whatever its size, so that a consumer can always advance.
			more, err = result.read(w.FetchPartition, min(int(w.MaxBytes), limit-total), total == 0, f.request.IsolationLevel)
		}
		if err != nil {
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
	var read storage.Read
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
	if version < 6 && errors.Is(err, kerr.KafkaStorageError) {
		err = kerr.NotLeaderForPartition // the retriable code that such a client knows
	}
	r.ErrorCode, r.HighWatermark, r.LastStableOffset, r.LogStartOffset = protocol.ErrorCode(err), -1, -1, -1
}

func (s *session) sendFetched(header protocol.RequestHeader, f *fetching) error {
	for i := range f.found {
		f.response.Partitions = append(f.response.Partitions, f.found[i].FetchedPartition)
	}
	s.reply = f.response.AppendTo(s.reply[:0], header.CorrelationID, header.Version)
	for i, p := range f.response.Partitions {
		if p.RecordBytes > 0 {
			f.splices = append(f.splices, conn.Splice{At: p.RecordsAt, Records: f.found[i].records})
		}
	}
	return s.conn.Send(s.reply, f.splices)
}

func (f *fetching) release() {
	for i := range f.found {
		f.found[i].records.Release()
	}
	clear(f.found)
	clear(f.splices)
	f.found, f.splices = f.found[:0], f.splices[:0]
}
