package producers

import "skerry/protocol"

// maxRefused bounds Refused. Past it, all are forgotten, and a client's retry notes its batch again.
const maxRefused = 4096

// Refused remembers the first batch that a producer was refused in a log that does not know it, as on a full disk.
// Such a log takes any sequence, so the batch that followed in the pipeline could otherwise be stored first, and
// the retry of the first never. Pipelines end with the process, so this is not stored. The zero value is empty.
type Refused struct {
	first map[refusedKey]int32 // The value is the sequence number that was refused.
}

type refusedKey struct {
	log, producer int64
	epoch         int16
}

func keyOf(log int64, b protocol.Batch) refusedKey {
	return refusedKey{log, b.ProducerID(), b.ProducerEpoch()}
}

// Add notes a refusal that the producer will retry. Check must have passed the batch.
func (r *Refused) Add(log int64, b protocol.Batch) {
	if r.first == nil || len(r.first) >= maxRefused {
		r.first = map[refusedKey]int32{}
	}
	r.first[keyOf(log, b)] = b.BaseSequence()
}

// Check returns an error if the batch would overtake one that was refused.
func (r *Refused) Check(log int64, b protocol.Batch) error {
	if first, ok := r.first[keyOf(log, b)]; ok && b.BaseSequence() > first {
		return outOfOrder(b, first)
	}
	return nil
}

// Remove forgets a refusal, once the batch's retry has come.
func (r *Refused) Remove(log int64, b protocol.Batch) {
	if len(r.first) > 0 {
		delete(r.first, keyOf(log, b))
	}
}
