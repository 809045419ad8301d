// Counts each wait of the broker's threads for a CPU.
//
// This runs at every context switch on the box. The scheduler already totals each
// thread's waits, so the probe reads no clock and needs no hook on wake-ups: when a
// thread leaves the CPU, the growth of its total is the wait that came before this turn.
#pragma once

#include "common.h"

struct histogram scheduler_waits;

// Each thread's total at the end of its last turn.
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 1024);
	__type(key, int);
	__type(value, __u64);
} scheduler_totals SEC(".maps");

SEC("tp_btf/sched_switch")
int BPF_PROG(scheduler_switch, bool preempted, struct task_struct *leaving)
{
	if (leaving->tgid != broker)
		return 0;

	int thread = leaving->pid;
	__u64 total = leaving->sched_info.run_delay;
	__u64 *before = bpf_map_lookup_elem(&scheduler_totals, &thread);

	if (!before) {
		bpf_map_update_elem(&scheduler_totals, &thread, &total, BPF_ANY);
		return 0;
	}
	if (total >= *before) // or else a new thread has an old one's id
		count_latency(&scheduler_waits, total - *before);
	*before = total;
	return 0;
}
