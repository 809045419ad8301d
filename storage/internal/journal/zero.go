package journal

import "skerry/internal/base/disk/vfs"

// A durable write into space that is allocated but was never written also has
// to commit the filesystem's metadata, which doubles its time. So on the first
// lap, zeros are written ahead of the records, up to the end of the next file.

// largeRecordBytes is where the zeros would cost more time than they save.
const largeRecordBytes = 32 << 10

// BeginZeros claims the next stretch and returns the writes that fill it, or
// nil when nothing is due. EndZeros must follow them.
func (j *Journal) BeginZeros(zeros []byte) []*vfs.Op {
	size := int64(len(zeros))
	from := max(j.head.Zeroed, j.head.Offset+size)
	end := min((j.head.Offset/j.layout.fileBytes()+2)*j.layout.fileBytes(), j.layout.Bytes)
	if from >= end || j.lastLength >= largeRecordBytes {
		return nil
	}
	j.zeroing, j.head.Zeroed = from, min(from+size, end)
	return j.ops(vfs.OpWriteDurable, from, zeros[:j.head.Zeroed-from])
}

// EndZeros releases the claim.
func (j *Journal) EndZeros() { j.zeroing = 0 }

// Zeroing reports whether the next record would collide with zeros in flight.
func (j *Journal) Zeroing(payload int) bool {
	return j.zeroing != 0 && j.head.Offset+int64(j.RecordSize(payload)) > j.zeroing
}

// FirstLap reports whether some of the ring has never held a record.
func (j *Journal) FirstLap() bool { return j.head.Offset < j.layout.Bytes }
