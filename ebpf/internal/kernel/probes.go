package kernel

import (
	"errors"
	"fmt"

	"github.com/cilium/ebpf"

	"skerry/internal/base/disk/device"
)

// The structures of ebpf/c that hold results.
type (
	Histogram = cHistogram
	Requests  = cRequests
	RingCount = cRing
	Process   = cProcess
	Usage     = cUsage
)

// Counter is a probe that keeps its results in one variable. That is mapped
// into memory, so reading it takes no system call and no privilege.
type Counter[T any] struct {
	probe
	variable string
}

// Read returns the results so far.
func (c *Counter[T]) Read() (results T, err error) {
	err = c.Variables[c.variable].Get(&results)
	return results, err
}

func counter[T any](p probe, err error, variable string) (*Counter[T], error) {
	if err != nil {
		return nil, err
	}
	return &Counter[T]{p, variable}, nil
}

// Block times the disks' reads, writes and flushes, and gives them in that order.
func (l *Loader) Block(disks []device.Disk) (*Counter[[3]Requests], error) {
	var numbers []device.Number
	for _, disk := range disks {
		if !disk.Queued {
			return nil, fmt.Errorf("the driver of %s has no request queue to time", disk.Name)
		}
		numbers = append(numbers, disk.Number)
	}
	// Each probe attaches to a request's completion before its start, so that no map entry is left behind.
	p, err := l.load("block_", []hook{
		{cProgBlockComplete, []tracepoint{{"block_rq_complete", 3, 3}}},
		{cProgBlockIssue, []tracepoint{{"block_rq_issue", 1, 1}}},
	}, map[string][]device.Number{cMapBlockDisks: numbers})
	return counter[[3]Requests](p, err, cVarBlockRequests)
}

// Ring times this process's io_uring requests.
func (l *Loader) Ring() (*Counter[RingCount], error) {
	p, err := l.load("ring_", []hook{
		{cProgRingComplete, []tracepoint{{"io_uring_complete", 3, 7}}},
		{cProgRingHandOff, []tracepoint{{"io_uring_queue_async_work", 1, 2}}},
		{cProgRingSubmit, []tracepoint{{"io_uring_submit_req", 1, 1}, {"io_uring_submit_sqe", 2, 2}}},
	}, nil)
	return counter[RingCount](p, err, cVarRingRequests)
}

// Scheduler counts this process's waits for a CPU.
func (l *Loader) Scheduler() (*Counter[Histogram], error) {
	p, err := l.load("scheduler_", []hook{{cProgSchedulerSwitch, []tracepoint{{"sched_switch", 3, 4}}}}, nil)
	return counter[Histogram](p, err, cVarSchedulerWaits)
}

// Processes is the probe that charges I/O to processes.
type Processes struct{ probe }

// Processes watches all I/O to the devices.
func (l *Loader) Processes(devices []device.Number) (*Processes, error) {
	p, err := l.load("processes_", []hook{
		{cProgProcessesSubmit, []tracepoint{{"block_bio_queue", 1, 1}}},
		{cProgProcessesDirty, []tracepoint{{"writeback_dirty_folio", 2, 2}}},
	}, map[string][]device.Number{cMapProcessesDevices: devices})
	if err != nil {
		return nil, err
	}
	return &Processes{p}, nil
}

// Read returns each process's usage so far. From Linux 5.19 on it needs no privilege.
func (p *Processes) Read() (map[Process]Usage, error) {
	const batch = 64
	var (
		cursor ebpf.MapBatchCursor
		keys   = make([]Process, batch)
		values = make([]Usage, batch)
		usage  = map[Process]Usage{}
	)
	for {
		n, err := p.Maps[cMapProcessesUsage].BatchLookup(&cursor, keys, values, nil)
		for i, key := range keys[:n] {
			usage[key] = values[i]
		}
		if errors.Is(err, ebpf.ErrKeyNotExist) {
			return usage, nil
		} else if err != nil {
			return nil, err
		}
	}
}
