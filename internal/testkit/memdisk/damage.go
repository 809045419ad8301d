package memdisk

import (
	"encoding/binary"
	"math/rand/v2"
)

// damage decides what one power cut does to unsynced changes.
type damage struct {
	random *rand.Rand
	// These are the chances that a change is not kept whole. They differ for each power cut, since fixed odds of one
	// half would hardly ever keep all of many changes, or all but one.
	dataRisk, entryRisk float64
	// mangles is whether writes are also torn and blocks destroyed.
	mangles bool
}

func newDamage(random *rand.Rand) damage {
	risks := [...]float64{0, 0.1, 0.5, 0.5, 1}
	return damage{
		random:    random,
		dataRisk:  risks[random.IntN(len(risks))],
		entryRisk: risks[random.IntN(len(risks))],
		mangles:   random.IntN(4) > 0,
	}
}

func (d damage) happens(risk float64) bool { return d.random.Float64() < risk }

func (d damage) keptRelinks(relinks []relink) (kept []relink) {
	forgotten := slotSet{}
	for _, r := range relinks {
		if forgotten.overlaps(r) || d.happens(d.entryRisk) {
			forgotten.add(r)
		} else {
			kept = append(kept, r)
		}
	}
	return kept
}

// keptContent replays a file's unsynced changes. Replaying in order loses no
// outcome: a sector where an older write landed last is one that the newer missed.
func (d damage) keptContent(n *node) content {
	file := n.synced.clone()
	for _, c := range n.unsynced {
		if c.kind == wroteDurably || !d.happens(d.dataRisk) {
			c.applyTo(&file)
		} else if d.mangles {
			d.mangle(&file, c)
		}
	}
	file.truncate(file.size)
	return file
}

func (d damage) mangle(file *content, c change) {
	switch {
	case c.kind == wrote:
		d.mangleWrite(file, c)
	case c.kind == grew && c.offset > file.size && d.happens(0.5):
		// Write-back and fallocate extend a file in several steps.
		file.grow((file.size + d.random.Int64N(c.offset-file.size)) / blockSize * blockSize)
	case c.kind == shrank && c.offset%blockSize != 0:
		if d.happens(0.5) {
			c.applyTo(file)
		}
		d.destroy(file, c.offset/blockSize)
	}
}

func (d damage) mangleWrite(file *content, c change) {
	first, last := c.offset/blockSize, (c.end()-1)/blockSize
	switch d.random.IntN(5) {
	case 0: // it vanishes
	case 1:
		tornAt := (c.offset + d.random.Int64N(int64(len(c.data)))) / sectorSize * sectorSize
		file.write(c.data[:max(tornAt-c.offset, 0)], c.offset)
	case 2:
		d.scatter(file, c)
	case 3:
		c.applyTo(file)
		d.destroy(file, first+d.random.Int64N(last-first+1))
	case 4: // the ends are where a write shares blocks with older bytes
		d.scatter(file, c)
		d.destroy(file, first)
		d.destroy(file, last)
	}
}

// scatter lands about half of the sectors of a write.
func (d damage) scatter(file *content, c change) {
	mixed := make([]byte, len(c.data))
	(&content{c.end(), file.blocks}).read(mixed, c.offset)
	for from := int64(0); from < int64(len(mixed)); {
		to := min(from+sectorSize-(c.offset+from)%sectorSize, int64(len(mixed)))
		if d.happens(0.5) {
			copy(mixed[from:to], c.data[from:to])
		}
		from = to
	}
	file.write(mixed, c.offset)
}

// destroy fills a block with noise or, now and then, with zeros.
func (d damage) destroy(file *content, index int64) {
	var garbage block
	if d.happens(0.75) {
		for i := 0; i < blockSize; i += 8 {
			binary.LittleEndian.PutUint64(garbage[i:], d.random.Uint64())
		}
	}
	file.write(garbage[:], index*blockSize)
}
