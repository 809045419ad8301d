package server

import (
	"golang.org/x/sys/unix"

	"skerry/internal/capability"
)

// dropProbePrivileges gives up what only the loading of probes needs. It must run before the disk's ring is made.
func (b *Broker) dropProbePrivileges() {
	if err := capability.Drop(unix.CAP_BPF, unix.CAP_PERFMON); err != nil {
		b.log.Warn("cannot give up CAP_BPF and CAP_PERFMON", "error", err)
	}
}
