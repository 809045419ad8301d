// Times each request to the disks under the data directory, whoever made it.
#pragma once

#include "common.h"

struct requests {
	struct histogram queue;
	struct histogram device;
	struct histogram size;
	__u64 errors;
};

// Indexed by operation: read, write, flush.
struct requests block_requests[REQ_OP_FLUSH + 1];

// The loader fills this set with device numbers.
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, bool);
} block_disks SEC(".maps");

struct issued {
	__u64 queued_ns; // zero where the disk's iostats are off
	__u64 issued_ns;
	__u64 bytes;
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 4096);
	__type(key, __u64);
	__type(value, struct issued);
} block_in_flight SEC(".maps");

SEC("tp_btf/block_rq_issue")
int BPF_PROG(block_issue, struct request *request)
{
	struct gendisk *disk = request->q->disk;
	__u32 number = disk->major << MINORBITS | disk->first_minor;

	if ((request->cmd_flags & REQ_OP_MASK) > REQ_OP_FLUSH || !bpf_map_lookup_elem(&block_disks, &number))
		return 0;

	__u64 key = (__u64)request;
	struct issued issued = {
		.queued_ns = request->start_time_ns,
		.issued_ns = bpf_ktime_get_ns(),
		.bytes = request->__data_len,
	};
	bpf_map_update_elem(&block_in_flight, &key, &issued, BPF_ANY);
	return 0;
}

// A write that needs a flush completes once for its data and again after the
// flush, which is a request of its own. Only the first finds an entry.
SEC("tp_btf/block_rq_complete")
int BPF_PROG(block_complete, struct request *request, __u8 status, unsigned int bytes)
{
	__u64 key = (__u64)request;
	struct issued *issued = bpf_map_lookup_elem(&block_in_flight, &key);

	if (!issued || bytes < request->__data_len) // not ours, or only partly done
		return 0;

	// The kernel skips a probe that interrupts itself, so an entry can outlive its request.
	bool stale = issued->queued_ns != request->start_time_ns;
	__u64 operation = request->cmd_flags & REQ_OP_MASK;

	barrier_var(operation);
	if (!stale && operation <= REQ_OP_FLUSH) {
		struct requests *requests = &block_requests[operation];

		if (issued->queued_ns && issued->queued_ns <= issued->issued_ns)
			count_latency(&requests->queue, issued->issued_ns - issued->queued_ns);
		count_latency(&requests->device, bpf_ktime_get_ns() - issued->issued_ns);
		count(&requests->size, issued->bytes, 1);
		if (status)
			add(&requests->errors, 1);
	}
	bpf_map_delete_elem(&block_in_flight, &key);
	return 0;
}
