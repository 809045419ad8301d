package osdisk

import "skerry/internal/base/disk/uring"

// CheckRing says why this process cannot use io_uring, and how to fix that. Both results are empty if it can.
func CheckRing() (cause, fix string) {
	ring, err := uring.New(ringDepths.total())
	if err != nil {
		return err.Error(), ringFix(err)
	}
	_ = ring.Close()
	return "", ""
}

// CheckDirect says why the disk has no direct I/O, and how to fix that. Both results are empty if it has. No other
// call may be in progress.
func (d *Disk) CheckDirect() (cause, fix string) {
	if err := d.probeDirect(); err != nil {
		return err.Error(), directFix
	}
	return "", ""
}
