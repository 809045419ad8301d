// Package ebpf measures what the kernel does with the broker's work: how long the disk takes, who else is using it, how
// long io_uring takes, and how long the broker waits for a CPU.
//
// The probes are eBPF programs that keep their histograms in the kernel. They need CAP_BPF and CAP_PERFMON while
// [Attach] runs, and a kernel with BTF. Without those, a [Snapshot] holds only the totals that the kernel keeps anyway.
//
// The broker calls Attach once at start-up, before it gives up its capabilities. Each probe loads or fails on its own,
// and no failure stops the broker. Nothing is copied from the kernel until a Snapshot is taken. The C sources are in
// ebpf/c, and the compiled object is checked in, so a build needs no C compiler.
package ebpf

import (
	"cmp"
	"errors"
	"log/slog"
	"maps"
	"sync"

	"skerry/internal/base/disk/device"
)

// Options say how to attach. The zero value loads every probe and logs nothing.
type Options struct {
	// Off loads no probe, so a Snapshot has only the kernel's own statistics.
	Off bool
	// Logger is told once about probes that cannot run.
	Logger *slog.Logger
}

// Probes measure the calling process, and the disks under one directory.
type Probes struct {
	stack         device.Stack
	freeingMemory sync.WaitGroup

	mu       sync.Mutex
	missing  map[Probe]string
	baseline []device.Counters
	totals   Statistics
	waits    threadWaits
	running  []running
}

// Attach starts measuring. It cannot fail: what is not possible here is left
// out of each Snapshot, with the reason. The directory need not exist yet.
func Attach(dataDir string, options Options) *Probes {
	stack, noDisk := device.Under(dataDir)
	p := &Probes{stack: stack, missing: map[Probe]string{}}
	p.baseline, _ = stack.Counters() // without a baseline there are no statistics
	p.waits.start()
	if options.Off {
		p.markMissing(errors.New("the probes are turned off"), AllProbes()...)
		return p
	}
	p.load(noDisk)
	p.logMissing(cmp.Or(options.Logger, slog.New(slog.DiscardHandler)))
	return p
}

func (p *Probes) markMissing(reason error, probes ...Probe) {
	for _, probe := range probes {
		p.missing[probe] = reason.Error()
	}
}

// logMissing logs a line for each distinct reason.
func (p *Probes) logMissing(log *slog.Logger) {
	var reasons []string
	affected := map[string][]Probe{}
	for _, probe := range AllProbes() {
		if reason, missing := p.missing[probe]; missing {
			if affected[reason] == nil {
				reasons = append(reasons, reason)
			}
			affected[reason] = append(affected[reason], probe)
		}
	}
	for _, reason := range reasons {
		log.Info("running without eBPF probes, on the kernel's own statistics", "probes", affected[reason],
			"reason", reason)
	}
}

// Snapshot reads the present figures. It needs no privilege, and is safe for concurrent use.
func (p *Probes) Snapshot() Snapshot {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := Snapshot{
		Device: p.stack.Name, Missing: maps.Clone(p.missing),
		Statistics: p.statistics(), CPUWait: p.waits.total(),
	}
	for _, r := range p.running {
		if err := r.read(&s); err != nil {
			s.Missing[r.probe] = err.Error()
		}
	}
	return s
}

// Close unloads the probes.
func (p *Probes) Close() (err error) {
	p.freeingMemory.Wait()
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, r := range p.running {
		err = errors.Join(err, r.Close())
		p.markMissing(errors.New("the probes are closed"), r.probe)
	}
	p.running = nil
	return err
}
