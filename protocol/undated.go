package protocol

// undatedFlag is another bit that Kafka leaves unused, beside scheduledFlag.
const undatedFlag = 0x20

// HidesUndated reports whether a record's timestamp was too early to be believed when the
// batch arrived, though the header's is not. Admit sets it, so that retention need not open batches.
func (b Batch) HidesUndated() bool { return b[attributesAt]&undatedFlag != 0 }
