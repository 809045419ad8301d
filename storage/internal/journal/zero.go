package journal

import "skerry/internal/vfs"

// A durable write into space that is allocated but was never written also has
// to commit the filesystem's metadata, which doubles its time. So on the first
// lap, zeros are written ahead of the records.

// BeginZeros claims the next stretch and returns the writes that fill it, or
// nil when nothing is left. EndZeros must follow them.
func (j *Journal) BeginZeros(zeros []byte) []*vfs.Op {
	size := int64(len(zeros))
	from := max(j.head.Zeroed, j.head.Offset+size)
	if from >= j.layout.Bytes {
		return nil
	}
	j.zeroing, j.head.Zeroed = from, min(from+size, j.layout.Bytes)
	return j.ops(vfs.OpWriteDurable, from, zeros[:j.head.Zeroed-from])
}

// EndZeros releases the claim.
func (j *Journal) EndZeros() { j.zeroing = 0 }

// Zeroing reports whether the next record would collide with zeros in flight.
func (j *Journal) Zeroing(payload int) bool {
	return j.zeroing != 0 && j.head.Offset+int64(j.RecordSize(payload)) > j.zeroing
}
