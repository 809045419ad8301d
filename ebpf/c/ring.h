// Times the broker's io_uring requests, and counts those that go to a kernel worker.
#pragma once

#include "common.h"

struct ring {
	struct histogram latency;
	__u64 hand_offs;
};

struct ring ring_requests;

struct submitted {
	__u64 submitted_ns;
	bool handed_off;
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 2048);
	__type(key, __u64);
	__type(value, struct submitted);
} ring_in_flight SEC(".maps");

// Before Linux 6.4 the loader attaches this to io_uring_submit_sqe.
SEC("tp_btf/io_uring_submit_req")
int BPF_PROG(ring_submit, void *request)
{
	if (bpf_get_current_pid_tgid() >> 32 != (__u64)broker)
		return 0;

	__u64 key = (__u64)request;
	struct submitted submitted;

	__builtin_memset(&submitted, 0, sizeof(submitted)); // the verifier wants the padding set too
	submitted.submitted_ns = bpf_ktime_get_ns();
	bpf_map_update_elem(&ring_in_flight, &key, &submitted, BPF_ANY);
	return 0;
}

SEC("tp_btf/io_uring_queue_async_work")
int BPF_PROG(ring_hand_off, void *request)
{
	__u64 key = (__u64)request;
	struct submitted *submitted = bpf_map_lookup_elem(&ring_in_flight, &key);

	if (submitted)
		submitted->handed_off = true;
	return 0;
}

SEC("tp_btf/io_uring_complete")
int BPF_PROG(ring_complete, void *ring, void *request)
{
	__u64 key = (__u64)request;
	struct submitted *submitted = bpf_map_lookup_elem(&ring_in_flight, &key);

	if (!submitted)
		return 0;
	count_latency(&ring_requests.latency, bpf_ktime_get_ns() - submitted->submitted_ns);
	if (submitted->handed_off)
		add(&ring_requests.hand_offs, 1);
	bpf_map_delete_elem(&ring_in_flight, &key);
	return 0;
}
