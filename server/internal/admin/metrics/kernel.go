package metrics

import (
	"cmp"
	"slices"

	"skerry/ebpf"
	"skerry/server/internal/admin/monitor"
)

var (
	deviceRequests = counter("device_requests_total",
		"All programs' requests to the disks under the data directory, by operation: `read`, `write` or `flush`.", "op")
	deviceBytes = counter("device_bytes_total", "Bytes in all requests to the data disks.", "op")
	deviceTime  = counter("device_request_seconds_total", "Total time of all requests to the data disks.", "op")
	deviceBusy  = counter("device_busy_seconds_total", "Time in which the busiest data disk had a request.")
	cpuWait     = counter("cpu_wait_seconds_total", "Time that the broker's threads waited for a CPU, added up.")

	probeAttached = gauge("ebpf_probe_attached",
		"1 if the probe runs: `block`, `processes`, `io_uring` or `scheduler`.", "probe")
	blockQueue = histogram("ebpf_block_queue_duration_seconds",
		"Time that a request waited in the kernel, before the device got it.", "op")
	blockDevice  = histogram("ebpf_block_device_duration_seconds", "Time that a request spent in the device.", "op")
	blockSize    = histogram("ebpf_block_request_size_bytes", "Sizes of requests.", "op")
	blockErrors  = counter("ebpf_block_errors_total", "Requests that failed.", "op")
	processBytes = counter("ebpf_process_bytes_total",
		"Bytes that other programs have read and written on the data disks, for the 10 heaviest.", "process", "op")
	ringTime = histogram("ebpf_io_uring_duration_seconds",
		"Time of the broker's io_uring requests, from submission to completion.")
	ringHandOffs = counter("ebpf_io_uring_handoffs_total", "io_uring requests handed to a kernel worker.")
	runQueue     = histogram("ebpf_cpu_wait_duration_seconds", "Each wait of one of the broker's threads for a CPU.")
)

const maxProcesses = 10

func writeKernel(w writer, r *monitor.Reading) {
	k := &r.Kernel
	if stats := k.Statistics; stats != nil {
		for op, totals := range map[string]ebpf.Totals{"read": stats.Read, "write": stats.Write, "flush": stats.Flush} {
			w.value(deviceRequests, float64(totals.Requests), op)
			w.value(deviceBytes, float64(totals.Bytes), op)
			w.value(deviceTime, totals.Time.Seconds(), op)
		}
		w.value(deviceBusy, stats.Busy.Seconds())
	}
	if k.CPUWait != nil {
		w.value(cpuWait, k.CPUWait.Seconds())
	}
	for _, probe := range ebpf.AllProbes() {
		_, missing := k.Missing[probe]
		w.flag(probeAttached, !missing, string(probe))
	}
	if k.Block != nil {
		for op, requests := range map[string]*ebpf.Requests{
			"read": &k.Block.Read, "write": &k.Block.Write, "flush": &k.Block.Flush,
		} {
			w.latency(blockQueue, &requests.Queue, op)
			w.latency(blockDevice, &requests.Device, op)
			w.buckets(blockSize, inBytes, requests.Size.Counts, float64(requests.Size.Bytes), op)
			w.value(blockErrors, float64(requests.Errors), op)
		}
	}
	if k.Ring != nil {
		w.latency(ringTime, &k.Ring.Latency)
		w.value(ringHandOffs, float64(k.Ring.HandOffs))
	}
	if k.RunQueue != nil {
		w.latency(runQueue, k.RunQueue)
	}
	writeProcesses(w, k.Processes)
}

func (w writer) latency(m *metric, l *ebpf.Latency, labels ...string) {
	w.buckets(m, inSeconds, l.Counts, l.Sum.Seconds(), labels...)
}

func writeProcesses(w writer, processes []ebpf.Process) {
	processes = slices.DeleteFunc(slices.Clone(processes), func(p ebpf.Process) bool { return p.Broker || p.Kernel })
	slices.SortFunc(processes, func(a, b ebpf.Process) int {
		return cmp.Compare(b.ReadBytes+b.WrittenBytes, a.ReadBytes+a.WrittenBytes)
	})
	listed := map[string]bool{} // two names can become one when they are made valid text
	for _, p := range processes[:min(len(processes), maxProcesses)] {
		if name := label(p.Name); !listed[name] {
			listed[name] = true
			w.value(processBytes, float64(p.ReadBytes), name, "read")
			w.value(processBytes, float64(p.WrittenBytes), name, "write")
		}
	}
}
