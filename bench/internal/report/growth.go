package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// A GrowthCase is a load that runs at the usual size and at ten times that, with a bucket and without.
type GrowthCase string

// The growth cases.
const (
	Producers  GrowthCase = "producers"
	Partitions GrowthCase = "partitions"
	Keys       GrowthCase = "keys"
	Manifests  GrowthCase = "manifests"
	Forward    GrowthCase = "forward"
	Delay      GrowthCase = "delay"
)

// A Quantity is measured in the runs of a growth case.
type Quantity string

// The quantities. Their units are in the rows below.
const (
	Size Quantity = "size"

	WorkTime   Quantity = "work.time"
	WorkCPU    Quantity = "work.cpu"
	WorkFlash  Quantity = "work.flash"
	WorkUplink Quantity = "work.uplink"

	ChangeCPU    Quantity = "change.cpu"
	ChangeFlash  Quantity = "change.flash"
	ChangeUplink Quantity = "change.uplink"
	IdleCPU      Quantity = "idle.cpu"
	IdleFlash    Quantity = "idle.flash"
	RestartTime  Quantity = "restart"

	DiskEach        Quantity = "disk.each"
	FlashPerByte    Quantity = "flash.share"
	UplinkPerByte   Quantity = "uplink.share"
	RestoreTime     Quantity = "restore.time"
	RestoreDownload Quantity = "restore.download"
	ReplayTime      Quantity = "replay.time"
	ReplayHeldUp    Quantity = "replay.held"
	Forwarded       Quantity = "forwarded"

	PeakResident  Quantity = "memory.resident"
	PeakOwn       Quantity = "memory.own"
	PeakPageCache Quantity = "memory.cache"
	Kills         Quantity = "memory.kills"
)

// A GrowthRun is one broker's run of a case.
type GrowthRun struct {
	Case            GrowthCase
	Bucket, Tenfold bool
}

func (g GrowthRun) String() string {
	place, size := "local", "usual"
	if g.Bucket {
		place = "bucket"
	}
	if g.Tenfold {
		size = "tenfold"
	}
	return place + "." + size
}

// Figure names a quantity of this run.
func (g GrowthRun) Figure(q Quantity) Figure {
	return Figure(fmt.Sprintf("growth.%s.%s.%s", g.Case, g, q))
}

// A growthGoal is a target for a quantity, with a bucket and without.
type growthGoal struct {
	text  string
	bound float64
	// relative divides the larger run's figure by the smaller's. Otherwise the bound holds for both.
	relative bool
	divisor  Figure // or empty
}

var (
	// The limit for linear growth allows 50% for noise. A quadratic cost would have a ratio of 100.
	linear = growthGoal{text: "linear: ≤ 15×", bound: 15, relative: true}
	level  = growthGoal{text: "level: ≤ 2×", bound: 2, relative: true}
	noGoal = growthGoal{}

	nearlyIdle = upTo(5) // half a percent of a core
)

func upTo(bound float64) growthGoal { return growthGoal{text: "≤ " + Number(bound), bound: bound} }

type growthRow struct {
	quantity Quantity
	label    string
	goal     growthGoal
}

func workRows(work string) []growthRow {
	return []growthRow{
		{WorkTime, work + ": time, s", linear},
		{WorkCPU, work + ": CPU, s", linear},
		{WorkFlash, work + ": flash writes, MB", linear},
		{WorkUplink, work + ": uploads, MB", linear},
	}
}

func steadyStateRows(idle growthGoal) []growthRow {
	return []growthRow{
		{ChangeCPU, "A small change: CPU, ms", level},
		{ChangeFlash, "A small change: flash writes, kB", level},
		{ChangeUplink, "A small change: uploads, kB", level},
		{IdleCPU, "An idle second: CPU, ms", idle},
		{IdleFlash, "An idle second: flash writes, kB", noGoal}, // the last uploads' deletions can fall in it
		{RestartTime, "Restart after kill -9, ms", linear},
	}
}

var memoryRows = []growthRow{
	{PeakResident, "Peak resident memory, MiB", growthGoal{text: "≤ memory_limit", bound: 1, divisor: MemoryLimit}},
	{PeakOwn, "Peak in the cgroup: own memory, MiB", noGoal},
	{PeakPageCache, "Peak in the cgroup: page cache, MiB", noGoal},
	{Kills, "Kills by the cgroup", upTo(0)},
}

var growthTables = []struct {
	growthCase  GrowthCase
	title, size string
	rows        [][]growthRow
}{
	{Producers, "Producers", "Producers", [][]growthRow{workRows("Filling"), steadyStateRows(nearlyIdle), memoryRows}},
	{Partitions, "Partitions", "Partitions", [][]growthRow{
		workRows("Filling"), {{DiskEach, "Disk for each partition, KiB", upTo(10)}},
		steadyStateRows(nearlyIdle), memoryRows,
	}},
	{Keys, "Keys", "Keys", [][]growthRow{workRows("Compaction"), {
		{FlashPerByte, "Flash writes for each byte of the log", upTo(2)},
		{UplinkPerByte, "Uploads for each byte of the log", upTo(2)},
	}, memoryRows}},
	{Manifests, "Manifests", "Rounds of uploads", [][]growthRow{workRows("Filling"), steadyStateRows(level), {
		{RestoreTime, "Restore: time, ms", level},
		{RestoreDownload, "Restore: downloads, kB", level},
		{ReplayTime, "Replay from the bucket, s", linear},
		{ReplayHeldUp, "The same after another reader has left: s more", upTo(2)},
	}, memoryRows}},
	{Forward, "Forwarding one batch", "The batch, decompressed, MB", [][]growthRow{
		workRows("Forwarding"), {{Forwarded, "Sent upstream, MB", linear}}, memoryRows,
	}},
	{Delay, "Delaying one batch", "The batch, decompressed, MB", [][]growthRow{workRows("Delaying"), memoryRows}},
}

// judge returns the worst verdict of the targets that the goal stands for.
func (g growthGoal) judge(r *Results, usual, tenfold Figure) verdict {
	var targets []target
	switch {
	case g.relative:
		targets = []target{{tenfold, atMost, g.bound, own(usual), ""}}
	case g.divisor != "":
		targets = []target{{usual, atMost, g.bound, own(g.divisor), ""}, {tenfold, atMost, g.bound, own(g.divisor), ""}}
	default:
		targets = []target{{usual, atMost, g.bound, absolute, ""}, {tenfold, atMost, g.bound, absolute, ""}}
	}
	worst := met
	for _, t := range targets {
		if _, v := t.judge(r); v != met && worst != missed {
			worst = v
		}
	}
	return worst
}

// growthMarkdown is the growth cases' part of the results, for the manual.
func (r *Results) growthMarkdown() string {
	var b strings.Builder
	b.WriteString(r.measuredOn())
	r.writeFailures(&b)
	r.writeGrowth(&b)
	return b.String()
}

func (r *Results) writeGrowth(b *strings.Builder) {
	for _, described := range growthTables {
		t := table{textColumns: 2, header: []string{
			"Figure", "Target", "Usual", "Ten times", "Ratio", "With a bucket: usual", "Ten times", "Ratio", "Verdict",
		}}
		count := map[verdict]int{}
		size := []growthRow{{Size, described.size, noGoal}}
		for _, row := range slices.Concat(size, slices.Concat(described.rows...)) {
			if cells, verdict := r.growthCells(described.growthCase, row); cells != nil {
				t.rows = append(t.rows, cells)
				count[verdict]++
			}
		}
		t.caption = fmt.Sprintf("%d met, %d missed, %d not measured.", count[met], count[missed], count[unmeasured])
		t.write(b, "Growth: "+strings.ToLower(described.title))
	}
}

// growthCells returns no cells for a row of which nothing was measured.
func (r *Results) growthCells(c GrowthCase, row growthRow) (cells []string, worst verdict) {
	var figures []string
	for _, bucket := range []bool{false, true} {
		usual := GrowthRun{c, bucket, false}.Figure(row.quantity)
		tenfold := GrowthRun{c, bucket, true}.Figure(row.quantity)
		small, large := r.Figures[usual][Skerry], r.Figures[tenfold][Skerry]
		figures = append(figures, small.cell(), large.cell(), ratioCell(large, small))
		if row.goal == noGoal || len(small)+len(large) == 0 {
			continue
		}
		if v := row.goal.judge(r, usual, tenfold); v != met && worst != missed {
			worst = v
		}
		worst = cmp.Or(worst, met)
	}
	if strings.Join(figures, "") == "" {
		return nil, ""
	}
	return slices.Concat([]string{row.label, row.goal.text}, figures, []string{string(worst)}), worst
}

func (s Samples) cell() string {
	if len(s) == 0 {
		return ""
	}
	return s.spread().format("")
}

func ratioCell(a, b Samples) string {
	if len(a) == 0 || len(b) == 0 || b.Median() == 0 {
		return ""
	}
	return ratio(a, b).format("×")
}
