package monitor

import (
	"strings"

	"skerry/internal/health"
	"skerry/storage"
)

// heldIn sorts a log's holds by their owners, which their names tell.
func heldIn(log *storage.Log) (held health.Held) {
	toUpload, byHold := log.HeldBytes()
	held[health.HeldForUpload] = toUpload
	for name, bytes := range byHold {
		holder := health.HeldForForwarding
		switch {
		case strings.HasPrefix(name, "share group "):
			holder = health.HeldForQueue
		case name == "forward orphan":
			holder = health.HeldForOldForward
		}
		held[holder] = max(held[holder], bytes)
	}
	return held
}
