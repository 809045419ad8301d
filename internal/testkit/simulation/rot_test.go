package simulation

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"skerry/internal/base/bucket"
)

// rot ends a run, since the model does not follow what damage takes.
func (w *world) rot() {
	if oneIn(w.random, 4) {
		w.rotManifest()
	} else {
		w.rotPartition()
	}
}

// rotPartition flips a bit in a partition's records or index. A consumer must get to the end
// with no wrong record. None may go without a word, and the other partitions are whole.
func (w *world) rotPartition() {
	w.troubleBucket(1) // so that there are records on the disk, with no copy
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
	w.calm()
	w.boot(disk)
	c := w.newActor().newCursor(victim, false)
	c.gapsExpected = true
	if c.drain(w.box); w.box.store.Ledger().Losses > 0 {
		w.partitions = slices.DeleteFunc(w.partitions, func(p *partition) bool { return p == victim })
	}
	w.auditRecords()
}

func (w *world) flip(name string, data []byte) {
	at := w.random.IntN(len(data))
	data[at] ^= 1 << w.random.IntN(8)
	w.diary.note("a bit flips at %d of %s", at, name)
	w.tally[rotted]++
}

// rotManifest damages the newest manifest while the box is off. It must then delete nothing from the bucket.
func (w *world) rotManifest() {
	w.stop(w.box)
	prefix := bucket.Within(w.weather.bucket, site+"/")
	manifests, err := prefix.List(w.ctx, "manifests/", "")
	w.promise(16, err == nil, "cannot list the manifests: %v", err)
	key := manifests[len(manifests)-1].Key
	data, err := prefix.Get(w.ctx, key)
	w.promise(16, err == nil, "cannot read %s: %v", key, err)
	w.flip(key, data)
	w.must("damage "+key, func() error { return prefix.Put(w.ctx, key, data) })

	deletions := w.weather.bucket.Stats().Requests[bucket.OpDelete]
	w.boot(w.box.disk.Reboot())
	w.producers[0].finish(w.box)
	w.pause(6 * uploadInterval)
	w.promise(13, w.box.tier.Status().Problem != "", "the damage to %s is not reported", key)
	w.promise(14, w.weather.bucket.Stats().Requests[bucket.OpDelete] == deletions, "objects were deleted while the manifest was unreadable")
}
