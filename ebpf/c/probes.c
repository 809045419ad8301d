// The probes are compiled into one object, but each is loaded by itself.
#include "block.h"
#include "processes.h"
#include "ring.h"
#include "scheduler.h"

// The kernel lets only GPL-compatible programs read its structures.
char LICENSE[] SEC("license") = "Dual BSD/GPL";
