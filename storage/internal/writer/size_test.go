package writer

import (
	"skerry/storage/internal/segment"
	"testing"
	"unsafe"
)

// Each bound is one of the allocator's size classes, so a field more costs 32 bytes for every partition.
func TestAPartitionStaysSmallInMemory(t *testing.T) {
	if size := unsafe.Sizeof(Log{}); size > 320 {
		t.Errorf("a log has %d bytes", size)
	}
	if size := unsafe.Sizeof(segment.Segment{}); size > 416 {
		t.Errorf("a segment has %d bytes", size)
	}
}
