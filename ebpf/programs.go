package ebpf

import (
	"cmp"
	"io"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"skerry/ebpf/internal/kernel"
)

// running is a probe in the kernel, and how to copy its results into a Snapshot.
type running struct {
	io.Closer
	probe Probe
	read  func(*Snapshot) error
}

// load starts each probe that can run. noDisk is why the data directory has no disk, if it has none.
func (p *Probes) load(noDisk error) {
	loader, err := kernel.NewLoader()
	if err != nil {
		p.markMissing(err, AllProbes()...)
		return
	}
	// The probes load concurrently, because the broker's start waits for them.
	var loading sync.WaitGroup
	if noDisk != nil {
		p.markMissing(noDisk, BlockProbe, processProbe)
	} else {
		loading.Go(func() {
			block, err := loader.Block(p.stack.Disks)
			register(p, BlockProbe, block, err, func(s *Snapshot, r [3]kernel.Requests) {
				s.Block = &Block{Read: requests(r[0]), Write: requests(r[1]), Flush: requests(r[2])}
			})
		})
		loading.Go(func() {
			users, err := loader.Processes(p.stack.Sharers)
			register(p, processProbe, users, err, func(s *Snapshot, usage map[kernel.Process]kernel.Usage) {
				s.Processes = processes(usage)
			})
		})
	}
	loading.Go(func() {
		ring, err := loader.Ring()
		register(p, ringProbe, ring, err, func(s *Snapshot, r kernel.RingCount) {
			s.Ring = &Ring{Latency: latency(r.Latency), HandOffs: r.HandOffs}
		})
	})
	loading.Go(func() {
		scheduler, err := loader.Scheduler()
		register(p, schedulerProbe, scheduler, err, func(s *Snapshot, h kernel.Histogram) {
			s.RunQueue = new(latency(h))
		})
	})
	loading.Wait()

	// The kernel's type information is garbage by now, but an idle broker would not collect it for minutes.
	p.freeingMemory.Go(debug.FreeOSMemory)
}

type source[T any] interface {
	io.Closer
	Read() (T, error)
}

// register records a probe that has loaded, or why it has not.
func register[T any](p *Probes, probe Probe, loaded source[T], err error, fill func(*Snapshot, T)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err != nil {
		p.markMissing(err, probe)
		return
	}
	p.running = append(p.running, running{loaded, probe, func(s *Snapshot) error {
		results, err := loaded.Read()
		if err == nil {
			fill(s, results)
		}
		return err
	}})
}

func latency(h kernel.Histogram) Latency {
	return Latency{Counts: h.Counts[:], Sum: time.Duration(h.Sum)}
}

func requests(r kernel.Requests) Requests {
	return Requests{
		Queue: latency(r.Queue), Device: latency(r.Device), Size: Sizes{Counts: r.Size.Counts[:], Bytes: r.Size.Sum},
		Errors: r.Errors,
	}
}

func processes(usage map[kernel.Process]kernel.Usage) []Process {
	list := make([]Process, 0, len(usage))
	for who, used := range usage {
		list = append(list, Process{
			Name: escape(unix.ByteSliceToString(who.Name[:])),
			PID:  int(used.Pid), Broker: who.Broker, Kernel: who.Kernel,
			ReadBytes: used.ReadBytes, WrittenBytes: used.WrittenBytes, Requests: used.Requests,
		})
	}
	slices.SortFunc(list, func(a, b Process) int { return cmp.Or(strings.Compare(a.Name, b.Name), a.PID-b.PID) })
	return list
}

// escape makes any bytes printable, and keeps distinct names distinct.
func escape(name string) string {
	quoted := strconv.Quote(name)
	return quoted[1 : len(quoted)-1]
}
