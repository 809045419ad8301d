package simulation

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"skerry/internal/base/bucket"
)

// corrupt damages the disk or the bucket. It ends the simulation, since the model does not track what damage destroys.
func (w *world) corrupt() {
	if oneIn(w.random, 4) {
		w.corruptManifest()
	} else {
		w.corruptPartition()
	}
}

// corruptPartition flips a bit in a partition's records or index. A consumer must get to the end with no wrong record.
// No record may vanish unreported, and the other partitions must be intact.
func (w *world) corruptPartition() {
	w.setBucketRisk(1) // so that there are records on the disk, with no copy
	for range 10 {
		w.producers[0].finish(w.box)
	}
	victim := pick(w.random, w.partitions[:2]...)
	dir := fmt.Sprintf("logs/%x/", w.box.logOf(victim).ID())
	w.stop(w.box)
	disk := w.box.disk.Reboot()
	names := slices.DeleteFunc(disk.Files(), func(name string) bool { return !strings.HasPrefix(name, dir) })
	if len(names) == 0 {
		return
	}
	name := pick(w.random, names...)
	data, err := disk.ReadFile(name)
	if used := len(bytes.TrimRight(data, "\x00")); err == nil && used > 0 {
		w.flip(name, data[:used])
		w.must("damage "+name, func() error { return disk.WriteFile(name, data) })
	}
	w.clearFaults()
	w.boot(disk)
	c := w.newActor().newCursor(victim, false)
	c.gapsExpected = true
	c.drain(w.box)
	if w.box.store.Ledger().Losses > 0 {
		w.partitions = slices.DeleteFunc(w.partitions, func(p *partition) bool { return p == victim })
	}
	w.auditRecords()
}

func (w *world) flip(name string, data []byte) {
	at := w.random.IntN(len(data))
	data[at] ^= 1 << w.random.IntN(8)
	w.trace.note("a bit flips at %d of %s", at, name)
	w.counts[corrupted]++
}

// corruptManifest damages the newest manifest while the box is off. It must then delete nothing from the bucket.
func (w *world) corruptManifest() {
	w.stop(w.box)
	prefix := bucket.Within(w.faults.bucket, site+"/")
	manifests, err := prefix.List(w.ctx, "manifests/", "")
	w.promise(16, err == nil, "cannot list the manifests: %v", err)
	key := manifests[len(manifests)-1].Key
	data, err := prefix.Get(w.ctx, key)
	w.promise(16, err == nil, "cannot read %s: %v", key, err)
	w.flip(key, data)
	w.must("damage "+key, func() error { return prefix.Put(w.ctx, key, data) })

	deletions := w.faults.bucket.Stats().Requests[bucket.OpDelete]
	w.boot(w.box.disk.Reboot())
	w.producers[0].finish(w.box)
	w.pause(6 * uploadInterval)
	w.promise(13, w.box.tier.Status().Problem != "", "the damage to %s is not reported", key)
	w.promise(14, w.faults.bucket.Stats().Requests[bucket.OpDelete] == deletions,
		"objects were deleted while the manifest was unreadable")
}
