package uring

// These constants are the part of the kernel's interface that the package uses. See linux/io_uring.h.

const (
	ringsOffset       = 0          // IORING_OFF_SQ_RING
	submissionsOffset = 0x10000000 // IORING_OFF_SQES

	featureSingleMmap = 1 << 0
	// This feature came with Linux 5.9. It is the nearest sign of Linux 5.10, the oldest supported kernel.
	featurePoll32Bits = 1 << 6
	requiredFeatures  = featureSingleMmap | featurePoll32Bits

	submissionAsync = 1 << 4 // IOSQE_ASYNC
	registerFiles   = 2      // IORING_REGISTER_FILES
	unregisterFiles = 3      // IORING_UNREGISTER_FILES
)

// Opcode is what a Request does.
type Opcode uint8

// The values are the kernel's.
const (
	Nop Opcode = iota
	Readv
	Writev
)

// submission is struct io_uring_sqe.
type submission struct {
	opcode   Opcode
	flags    uint8
	_        uint16
	fd       int32
	offset   int64
	address  uint64
	length   uint32
	rwFlags  uint32
	userData uint64
	_        [3]uint64
}

// Completion is the outcome of a Request, laid out as struct io_uring_cqe.
type Completion struct {
	Tag uint64
	// Result is a count of bytes, or a negated errno.
	Result int32
	_      uint32
}

// parameters is struct io_uring_params.
type parameters struct {
	sqEntries, cqEntries uint32
	_                    [3]uint32
	features             uint32
	_                    [4]uint32
	sq                   struct {
		head, tail uint32
		_          [4]uint32
		array      uint32
		_          [3]uint32
	}
	cq struct {
		head, tail uint32
		_          [3]uint32
		entries    uint32
		_          [4]uint32
	}
}
