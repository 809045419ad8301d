// The little that the probes know of the kernel's types. Only the names matter:
// the loader takes each offset and enum value from the running kernel's BTF.
#pragma once

typedef unsigned char __u8;
typedef unsigned short __u16;
typedef unsigned int __u32;
typedef unsigned long long __u64;
typedef int __s32;
typedef long long __s64;
typedef __u16 __be16;
typedef __u32 __be32;
typedef __u32 __wsum;

#include <stdbool.h>

#include <bpf/bpf_helpers.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_tracing.h>

// These values are the same in every kernel that has the tracepoints.
enum { BPF_MAP_TYPE_HASH = 1, BPF_MAP_TYPE_LRU_HASH = 9 };
enum { BPF_ANY = 0, BPF_NOEXIST = 1 };
enum { REQ_OP_READ = 0, REQ_OP_WRITE = 1, REQ_OP_FLUSH = 2, REQ_OP_MASK = 0xff };
enum { PF_WQ_WORKER = 0x20, PF_KTHREAD = 0x200000 };
enum { MINORBITS = 20, TASK_COMM_LEN = 16 };

// These differ.
enum req_flag_bits { __REQ_IDLE, __REQ_SWAP };
enum pageflags { PG_head };

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct gendisk {
	int major;
	int first_minor;
};

struct request_queue {
	struct gendisk *disk;
};

struct request {
	struct request_queue *q;
	__u32 cmd_flags;
	unsigned int __data_len;
	__u64 start_time_ns;
};

struct block_device {
	__u32 bd_dev;
};

struct bvec_iter {
	unsigned int bi_size;
};

struct bio {
	struct block_device *bi_bdev;
	__u32 bi_opf;
	struct bvec_iter bi_iter;
};

struct super_block {
	__u32 s_dev;
};

struct inode {
	struct super_block *i_sb;
	__u32 i_rdev;
};

struct address_space {
	struct inode *host;
};

struct folio {
	unsigned char _folio_order; // up to Linux 6.5
	unsigned long _flags_1;     // its low byte is the order since
};

struct sched_info {
	__u64 run_delay;
};

struct task_struct {
	unsigned int flags;
	int pid;
	int tgid;
	char comm[TASK_COMM_LEN];
	struct task_struct *group_leader;
	struct bio_list *bio_list;
	struct sched_info sched_info;
};

#pragma clang attribute pop
