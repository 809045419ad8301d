package group

import (
	"encoding/binary"
	"errors"

	"skerry/internal/coordinator/group/classic"
	"skerry/internal/coordinator/group/consumer"
	"skerry/internal/coordinator/group/idle"
	"skerry/internal/coordinator/offsets"
	"skerry/protocol"
)

// replay applies the whole log.
func (s *state) replay() error {
	log := s.shell.Log()
	if log == nil {
		return nil
	}
	unended := map[int64]bool{}
	s.incomplete = map[int64]bool{}
	err := s.shell.Load(func(batch protocol.Batch) error {
		if batch.IsTransactional() {
			unended[batch.ProducerID()] = !batch.IsControl()
		}
		return s.replayBatch(batch)
	})
	for _, p := range log.Producers() {
		unended[p.ID] = unended[p.ID] && p.TransactionStart < 0
	}
	// If damage has destroyed a marker, the offsets before it would stay pending for ever.
	for producer, lacksMarker := range unended {
		if lacksMarker {
			s.offsets.EndTransaction(producer, false)
			delete(s.incomplete, producer)
		}
	}
	return err
}

func (s *state) replayBatch(batch protocol.Batch) error {
	if commit, _, isMarker := batch.Marker(); isMarker {
		s.offsets.EndTransaction(batch.ProducerID(), commit)
		delete(s.incomplete, batch.ProducerID())
		return nil
	}
	var in *transaction
	if batch.IsTransactional() {
		in = &transaction{batch.ProducerID(), batch.ProducerEpoch()}
	}
	return s.shell.Records(batch, func(key, value []byte) error {
		if !idle.IsKey(key) {
			err := s.replayRecord(key, value, in)
			if err != nil && in != nil {
				s.incomplete[in.producerID] = true
			}
			return err
		}
		r, err := idle.Decode(key, value)
		if err == nil {
			s.idle.apply(r, batch.BaseOffset())
		}
		return err
	})
}

func (m machines) replayRecord(key, value []byte, in *transaction) error {
	if len(key) < 2 {
		return errors.New("no key")
	}
	switch binary.BigEndian.Uint16(key) {
	case offsets.KeyVersion:
		r, err := offsets.Decode(key, value)
		if err == nil {
			m.applyOffset(r, in)
		}
		return err
	case classic.KeyVersion:
		r, err := classic.Decode(key, value)
		if err == nil {
			m.classic.Apply(r)
		}
		return err
	default:
		r, err := consumer.Decode(key, value)
		if err == nil {
			m.applyConsumer(r)
		}
		return err
	}
}
