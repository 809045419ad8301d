package display

import (
	"fmt"
	"io"
	"strings"
	"time"
)

const (
	barWidth = 40
	// A terminal is redrawn often, but a log gets a new line only now and then.
	frameInterval, lineInterval = 100 * time.Millisecond, 5 * time.Second
)

// A Bar shows the progress of a long command: in place on a terminal, and as a line now and then elsewhere.
type Bar struct {
	out      io.Writer
	label    string
	terminal bool
	next     time.Time
	drawn    bool
}

// NewBar shows nothing for work that ends within a moment.
func NewBar(out io.Writer, label string) *Bar {
	b := &Bar{out: out, label: label, terminal: IsTerminal(out)}
	b.delayNextFrame()
	return b
}

func (b *Bar) delayNextFrame() {
	interval := lineInterval
	if b.terminal {
		interval = frameInterval
	}
	b.next = time.Now().Add(interval)
}

// Show takes the work that is done and its total, in any unit.
func (b *Bar) Show(done, total int64) {
	if total <= 0 || time.Now().Before(b.next) {
		return
	}
	b.delayNextFrame()
	percent := int(min(max(done, 0), total) * 100 / total)
	if !b.terminal {
		fmt.Fprintf(b.out, "%s: %d%%\n", b.label, percent)
		return
	}
	b.drawn = true
	fmt.Fprintf(b.out, "\r%s [%-*s] %3d%%", b.label, barWidth, strings.Repeat("#", percent*barWidth/100), percent)
}

// Clear removes the bar, so that the result starts on a clean line.
func (b *Bar) Clear() {
	if b.drawn {
		fmt.Fprint(b.out, "\r\x1b[K")
	}
}
