package metrics

import (
	"cmp"

	"skerry/internal/health"
	"skerry/server/internal/admin/monitor"
)

var (
	damageFound = counter("damage_incidents_total",
		"Damaged files since the data directory was made, by whether all was `repaired` or something `lost`.",
		"outcome")
	damagedOffsets   = counter("damage_lost_offsets_total", "Offsets that are known to have been lost to damage.")
	damageUnaccepted = gauge("damage_unaccepted_losses", "Losses since the last `skerry fsck --accept`.")
	damageUnmended   = gauge("damage_unmended_segments", "Segments in which damage has been met, and is still there.")
)

func writeDamage(w writer, r *monitor.Reading) {
	d := cmp.Or(r.Damage, new(health.Damage))
	w.value(damageFound, float64(d.Repairs), "repaired")
	w.value(damageFound, float64(d.Losses), "lost")
	w.value(damagedOffsets, float64(d.LostOffsets))
	w.value(damageUnaccepted, float64(d.Unaccepted()))
	w.value(damageUnmended, float64(d.Unrepaired))
}
