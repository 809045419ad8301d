package wire

// LimitError refuses a request that may be well formed, but is past one of the broker's limits.
type LimitError string

func (e LimitError) Error() string { return string(e) }
