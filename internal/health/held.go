package health

// These are the reasons for which retention may not delete records.
const (
	HeldForUpload = iota
	HeldForForwarding
	HeldForOldForward
	HeldForQueue
	Holders
)

// Held is the bytes on the disk that each reason keeps. The same bytes may count for several.
type Held [Holders]int64

// Add includes other bytes in these.
func (h *Held) Add(other Held) {
	for holder, bytes := range other {
		h[holder] += bytes
	}
}
