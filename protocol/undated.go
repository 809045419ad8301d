package protocol

// undatedFlag is a bit of the attributes that Kafka leaves unused, like scheduledFlag.
const undatedFlag = 0x20

// HidesUndated reports whether the header's timestamp is plausible while some record's was too early to be real when
// the batch arrived. Admit sets the flag, so that retention need not open batches.
func (b Batch) HidesUndated() bool { return b[attributesAt]&undatedFlag != 0 }
