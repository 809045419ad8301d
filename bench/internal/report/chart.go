package report

import (
	"fmt"
	"html"
	"slices"
	"strings"
)

// A panel is one figure in the chart, with a bar for each broker.
type panel struct {
	figure Figure
	title  string
}

// The chart has rates on the left and costs on the right.
var (
	ratePanels = []panel{
		{SmallRate, "Small requests"}, {WideRate, "1,000 partitions"}, {BulkRate, "Bulk writes"},
		{ColdRate, "Replay from disk"},
	}
	costPanels = []panel{
		{SmallCPU, "CPU per small request"}, {PacedP99, "Producer to consumer, p99"}, {PeakMemory, "Peak memory"},
		{StartKilled, "Restart after kill -9"},
	}
	charted = []Contender{Skerry, Kafka, KafkaFsync}
)

// Sizes in pixels.
const (
	chartWidth  = 880
	margin      = 28
	columnWidth = (chartWidth - 3*margin) / 2
	panelsTop   = 122
	panelHeight = 106
	nameWidth   = 116
	valueWidth  = 82
	barsWidth   = columnWidth - nameWidth - valueWidth
	barPitch    = 22
	barHeight   = 16
)

// The chart paints its own background, so it is legible on any page, whichever
// scheme the browser picks.
const chartStyle = `<style>
text{font:13px -apple-system,"Segoe UI","Noto Sans",Helvetica,Arial,sans-serif;fill:#1f2328}
.card{fill:#fff;stroke:#d1d9e0}.rule{stroke:#d1d9e0}.range{stroke:#1f2328;stroke-opacity:.55;fill:none}
.title{font-size:20px;font-weight:600}.strong{font-weight:600}.muted{fill:#59636e;font-weight:400}.small{font-size:11px}
.skerry{fill:#0d9488}.kafka{fill:#b6bfc9}.kafka-fsync{fill:#768390}
@media (prefers-color-scheme:dark){
text{fill:#f0f6fc}.card{fill:#0d1117;stroke:#3d444d}.rule{stroke:#3d444d}.range{stroke:#f0f6fc}.muted{fill:#9198a1}
.skerry{fill:#14b8a6}.kafka{fill:#4d5763}.kafka-fsync{fill:#8590a0}
}
</style>
`

// chart renders the headline figures as SVG.
func (r *Results) chart() string {
	const title = "Skerry beside Apache Kafka"
	rates, costs := r.measured(ratePanels), r.measured(costPanels)
	height := panelsTop + panelHeight*max(len(rates), len(costs)) + 22

	var b strings.Builder
	fmt.Fprintf(&b,
		`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" role="img">`+"\n",
		chartWidth, height)
	fmt.Fprintf(&b, "<title>%s</title>\n%s", title, chartStyle)
	fmt.Fprintf(&b, `<rect class="card" x=".5" y=".5" width="%d" height="%d" rx="10"/>`+"\n", chartWidth-1, height-1)
	writeText(&b, margin, 42, "title", title)
	writeText(&b, margin, 64, "muted", "Skerry and Kafka with fsync acknowledge a write once it is on disk. "+
		"Kafka as it ships does not wait for the disk.")
	r.writeColumn(&b, margin, "HIGHER IS BETTER", rates)
	r.writeColumn(&b, 2*margin+columnWidth, "LOWER IS BETTER", costs)
	writeText(&b, margin, height-18, "muted small",
		fmt.Sprintf("Median and range of %s, on %s.", r.rounds(), r.Machine))
	b.WriteString("</svg>\n")
	return b.String()
}

func (r *Results) measured(panels []panel) []panel {
	return slices.DeleteFunc(slices.Clone(panels), func(p panel) bool { return r.highest(p.figure) == 0 })
}

// highest is the largest sample that a figure's panel shows.
func (r *Results) highest(f Figure) (highest float64) {
	for _, c := range charted {
		for _, sample := range r.Figures[f][c] {
			highest = max(highest, sample)
		}
	}
	return highest
}

func (r *Results) writeColumn(b *strings.Builder, x int, heading string, panels []panel) {
	writeText(b, x, panelsTop-26, "muted small", heading)
	fmt.Fprintf(b, `<path class="rule" d="M%d %d.5h%d"/>`+"\n", x, panelsTop-19, columnWidth)
	for i, p := range panels {
		r.writePanel(b, x, panelsTop+i*panelHeight, p)
	}
}

func (r *Results) writePanel(b *strings.Builder, x, y int, p panel) {
	fmt.Fprintf(b, `<text class="strong" x="%d" y="%d">%s<tspan class="muted" dx="8">%s</tspan></text>`+"\n", x, y+4,
		p.title, rows[p.figure].unit)
	scale, left := barsWidth/r.highest(p.figure), float64(x+nameWidth)
	y += 14
	for _, c := range charted {
		samples := r.Figures[p.figure][c]
		if len(samples) == 0 {
			continue
		}
		s, class := samples.spread(), "muted"
		if c == Skerry {
			class = "strong"
		}
		writeText(b, x, y+barHeight-3, class, titles[c])
		fmt.Fprintf(b, `<rect class="%s" x="%.0f" y="%d" width="%.1f" height="%d" rx="2"/>`+"\n", c, left, y,
			max(s.middle*scale, 2), barHeight)
		if width := (s.high - s.low) * scale; width >= 3 {
			fmt.Fprintf(b, `<path class="range" d="M%.1f %dv6m0-3h%.1fm0-3v6"/>`+"\n", left+s.low*scale,
				y+barHeight/2-3, width)
		}
		writeText(b, int(left+s.high*scale)+8, y+barHeight-3, class, Number(s.middle))
		y += barPitch
	}
}

func writeText(b *strings.Builder, x, y int, class, text string) {
	fmt.Fprintf(b, `<text class="%s" x="%d" y="%d">%s</text>`+"\n", class, x, y, html.EscapeString(text))
}
