package ebpf

// Only the tests name these probes from outside the package.
const ()
