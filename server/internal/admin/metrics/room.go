package metrics

import "skerry/server/internal/admin/monitor"

var (
	diskUsed    = gauge("disk_used_bytes", "What the data directory takes, as it counts against `disk_budget`.")
	diskBudget  = gauge("disk_budget_bytes", "`disk_budget`, if it is set.")
	diskReserve = gauge("disk_reserve_bytes",
		"What is left of the reserve for offset commits, checkpoints and deletions.")
	diskFull      = gauge("disk_full", "1 while producers are refused for want of space.")
	diskRefusals  = counter("disk_refused_writes_total", "Writes refused for want of space.")
	diskEvicted   = counter("disk_evicted_bytes_total", "Local copies of what the bucket holds, given up for space.")
	droppedRanges = counter("disk_dropped_ranges_total",
		"Ranges of offsets that topics with `drop_oldest` gave up for space.")
	droppedRecords = counter("disk_dropped_records_total", "Offsets that `drop_oldest` deleted.")
	droppedBytes   = counter("disk_dropped_bytes_total", "Bytes that `drop_oldest` deleted.")
	clockTrusted   = gauge("clock_trusted",
		"0 while the wall clock is unset, or distrusted after a jump or a long stop.")
)

func writeRoom(w writer, r *monitor.Reading) {
	if r.Clock != nil {
		w.flag(clockTrusted, r.Clock.Doubt == "")
	}
	room := r.Disk.Usage
	if room == nil {
		return
	}
	w.value(diskUsed, float64(room.UsedBytes))
	if room.BudgetBytes > 0 {
		w.value(diskBudget, float64(room.BudgetBytes))
	}
	w.value(diskReserve, float64(room.ReserveBytes))
	w.flag(diskFull, room.Full || room.ReserveUsedUp)
	w.value(diskRefusals, float64(room.Refusals))
	w.value(diskEvicted, float64(room.EvictedBytes))
	w.value(droppedRanges, float64(room.DroppedRanges))
	w.value(droppedRecords, float64(room.DroppedRecords))
	w.value(droppedBytes, float64(room.DroppedBytes))
}
