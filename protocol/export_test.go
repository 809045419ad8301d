package protocol

const (
	MaxRequestTopics     = maxRequestTopics
	MaxRequestPartitions = maxRequestPartitions
)

func (b Batch) IsLogAppendTime() bool { return b.isLogAppendTime() }
