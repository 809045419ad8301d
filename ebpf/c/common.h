// What the probes share: the broker's identity, and histograms.
#pragma once

#include "kernel.h"

// The broker's process id outside any namespace. The loader sets it.
const volatile int broker;

#define BUCKETS 26

// Bucket i counts values up to 2^i, and the last counts the rest.
struct histogram {
	__u64 counts[BUCKETS];
	__u64 sum;
};

static __always_inline void add(__u64 *counter, __u64 n)
{
	__sync_fetch_and_add(counter, n);
}

// bucket_of rounds log2 up. It has no branches, so the verifier has one path to follow.
static __always_inline __u64 bucket_of(__u64 value)
{
	__u64 rest = value ? value - 1 : 0;
	__u64 bits = 0;

#pragma unroll
	for (int step = 32; step > 0; step /= 2) {
		__u64 shift = (-(rest >> step) >> 63) * step;

		rest >>= shift;
		bits += shift;
	}
	return bits + rest;
}

static __always_inline void count(struct histogram *histogram, __u64 value, __u64 unit)
{
	__u64 bucket = bucket_of((value + unit - 1) / unit);

	barrier_var(bucket); // or the compiler checks one register and indexes with another
	if (bucket >= BUCKETS)
		bucket = BUCKETS - 1;
	add(&histogram->counts[bucket], 1);
	add(&histogram->sum, value);
}

static __always_inline void count_latency(struct histogram *histogram, __u64 ns)
{
	count(histogram, ns, 1000);
}
