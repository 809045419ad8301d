package host

import (
	"fmt"
	"io"
	"path/filepath"
	"time"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"
)

// TimeProbes has the kernel time every eBPF program until the result is closed.
// That takes root, and adds two readings of the clock to each run.
func TimeProbes() (io.Closer, error) { return ebpf.EnableStats(unix.BPF_STATS_RUN_TIME) }

// Probes counts the eBPF programs that a process holds, and sums how long they ran under TimeProbes.
func (p Process) Probes() (programs int, ran time.Duration) {
	descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fdinfo/*", p))
	for _, descriptor := range descriptors {
		if ns, err := procNumber(descriptor, "run_time_ns"); err == nil {
			programs++
			ran += time.Duration(ns)
		}
	}
	return programs, ran
}
