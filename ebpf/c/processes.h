// Charges I/O on the disks to the name of the process that caused it.
//
// A kernel thread sends most buffered writes to the disk, long after they were
// made. So those are charged when the page is dirtied, and not again.
#pragma once

#include "common.h"

// The loader sets this.
const volatile __u64 page_bytes;

// The loader fills this set with the number of every device that leads to the disks.
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, bool);
} processes_devices SEC(".maps");

struct process {
	__u8 name[TASK_COMM_LEN];
	bool broker;
	bool kernel;
};

struct usage {
	__u64 read_bytes;
	__u64 written_bytes;
	__u64 requests;
	__s64 pid;
};

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 1024);
	__type(key, struct process);
	__type(value, struct usage);
} processes_usage SEC(".maps");

static __always_inline struct usage *usage_of(struct task_struct *task)
{
	struct process process = {.broker = task->tgid == broker, .kernel = task->flags & PF_KTHREAD};

	if (task->flags & PF_WQ_WORKER) // each has a name of its own, which says nothing
		__builtin_memcpy(process.name, "kworker", sizeof("kworker"));
	else
		bpf_probe_read_kernel_str(process.name, sizeof(process.name), task->group_leader->comm);

	struct usage *usage = bpf_map_lookup_elem(&processes_usage, &process);

	if (!usage) {
		bpf_map_update_elem(&processes_usage, &process, &(struct usage){}, BPF_NOEXIST);
		usage = bpf_map_lookup_elem(&processes_usage, &process);
	}
	if (usage)
		usage->pid = task->tgid;
	return usage;
}

// The kernel marks direct writes as idle. Neither they nor swap dirty a file's page first.
static __always_inline bool bypasses_page_cache(__u32 flags)
{
	return flags & (1U << bpf_core_enum_value(enum req_flag_bits, __REQ_IDLE) |
	                1U << bpf_core_enum_value(enum req_flag_bits, __REQ_SWAP));
}

SEC("tp_btf/block_bio_queue")
int BPF_PROG(processes_submit, struct bio *bio)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u32 device = bio->bi_bdev->bd_dev;

	// A task has a bio_list while a driver passes on a bio that has been counted already.
	if (task->bio_list || !bpf_map_lookup_elem(&processes_devices, &device))
		return 0;

	struct usage *usage = usage_of(task);
	__u32 flags = bio->bi_opf;

	if (!usage)
		return 0;
	add(&usage->requests, 1);
	if ((flags & REQ_OP_MASK) == REQ_OP_READ)
		add(&usage->read_bytes, bio->bi_iter.bi_size);
	else if ((flags & REQ_OP_MASK) == REQ_OP_WRITE && bypasses_page_cache(flags))
		add(&usage->written_bytes, bio->bi_iter.bi_size);
	return 0;
}

static __always_inline __u64 folio_bytes(struct folio *folio)
{
	unsigned long flags = *(unsigned long *)folio; // the field's type has changed, but not its place

	if (!(flags >> bpf_core_enum_value(enum pageflags, PG_head) & 1))
		return page_bytes;
	if (bpf_core_field_exists(folio->_folio_order))
		return page_bytes << folio->_folio_order;
	return page_bytes << (folio->_flags_1 & 0xff);
}

SEC("tp_btf/writeback_dirty_folio")
int BPF_PROG(processes_dirty, struct folio *folio, struct address_space *mapping)
{
	if (!folio || !mapping)
		return 0;

	struct inode *inode = mapping->host;
	__u32 device = inode->i_rdev ? inode->i_rdev : inode->i_sb->s_dev; // a device's own pages, or a file's

	if (!bpf_map_lookup_elem(&processes_devices, &device))
		return 0;

	struct usage *usage = usage_of(bpf_get_current_task_btf());

	if (usage)
		add(&usage->written_bytes, folio_bytes(folio));
	return 0;
}
