// Package capability gives up Linux capabilities for the whole process.
package capability

import (
	"fmt"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Drop takes capabilities out of every thread's effective, permitted and inheritable sets. The kernel then takes them
// out of the ambient set too.
//
// Capabilities belong to threads, so a plain capset would reach only one. Even Drop does not reach io_uring's workers,
// so call it before making a ring. It fails in a program that is linked with cgo.
func Drop(capabilities ...int) error {
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var held [2]unix.CapUserData
	if err := unix.Capget(&header, &held[0]); err != nil {
		return fmt.Errorf("capget: %w", err)
	}
	kept := held
	for _, capability := range capabilities {
		sets, bit := &kept[capability/32], uint32(1)<<(capability%32)
		sets.Effective &^= bit
		sets.Permitted &^= bit
		sets.Inheritable &^= bit
	}
	if kept == held {
		return nil
	}
	_, _, errno := syscall.AllThreadsSyscall(unix.SYS_CAPSET, uintptr(unsafe.Pointer(&header)),
		uintptr(unsafe.Pointer(&kept[0])), 0)
	if errno != 0 {
		return fmt.Errorf("capset on every thread: %w", errno)
	}
	return nil
}
