package ebpf

import (
	"time"

	"github.com/prometheus/procfs"

	"skerry/internal/base/disk/device"
)

// statistics adds what each disk has done since the last call, because the kernel's times wrap.
func (p *Probes) statistics() *Statistics {
	counters, err := p.stack.Counters()
	if err != nil || len(p.baseline) == 0 {
		return nil
	}
	var busiest time.Duration
	for i, now := range counters {
		before := p.baseline[i]
		p.totals.Read.add(before.Read, now.Read)
		p.totals.Write.add(before.Write, now.Write)
		p.totals.Flush.add(before.Flush, now.Flush)
		busiest = max(busiest, now.Busy.Since(before.Busy))
	}
	p.totals.Busy += busiest
	p.baseline = counters
	return new(p.totals)
}

func (t *Totals) add(before, now device.Operation) {
	t.Requests += now.Requests - before.Requests
	t.Bytes += (now.Sectors - before.Sectors) * device.SectorBytes
	t.Time += now.Time.Since(before.Time)
}

// threadWaits sums the scheduler's count for each thread, and keeps the share of threads that have ended.
type threadWaits struct {
	last map[int]uint64
	sum  time.Duration
}

// start sets the baseline, so that earlier waits are not counted.
func (w *threadWaits) start() {
	w.total()
	w.sum = 0
}

func (w *threadWaits) total() *time.Duration {
	self, err := procfs.Self()
	if err != nil {
		return nil
	}
	threads, _ := procfs.AllThreads(self.PID) // none, on failure
	waits := make(map[int]uint64, len(threads))
	for _, thread := range threads {
		if stat, err := thread.Schedstat(); err == nil {
			waits[thread.PID] = stat.WaitingNanoseconds
			w.sum += time.Duration(stat.WaitingNanoseconds - min(w.last[thread.PID], stat.WaitingNanoseconds))
		}
	}
	if len(waits) == 0 {
		return nil
	}
	w.last = waits
	return new(w.sum)
}
