package health

import (
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"

	"skerry/internal/base/clip"
)

// Bytes formats a size for people, such as "1.5 GiB".
func Bytes[N int64 | uint64 | float64](n N) string { return humanize.IBytes(uint64(max(n, 0))) }

// Seconds formats a duration for people, in the one unit that suits it.
func Seconds(seconds float64) string {
	const minute, hour, day = 60, 3600, 86400
	switch {
	case seconds < 1:
		return Number(seconds*1000) + " ms"
	case seconds < 2*minute:
		return Number(seconds) + " s"
	case seconds < 2*hour:
		return Number(seconds/minute) + " min"
	case seconds < 2*day:
		return Number(seconds/hour) + " h"
	default:
		return Number(seconds/day) + " days"
	}
}

// Duration is Seconds for a time.Duration.
func Duration(d time.Duration) string { return Seconds(d.Seconds()) }

// Number formats a measurement with two significant digits, or as a whole number from 10 up.
func Number(n float64) string {
	switch {
	case n >= 9.95:
		return humanize.Commaf(math.Round(n))
	case n >= 0.01:
		return strconv.FormatFloat(n, 'g', 2, 64)
	default:
		return humanize.FtoaWithDigits(n, 3)
	}
}

// Percent formats a fraction as a percentage.
func Percent(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) }

// Count formats a number with its noun: "1 record" or "2,000 records".
func Count[N int | int64 | uint64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(int64(n)) + " " + noun
}

// Quote shortens and quotes a name that a client or another program chose, so that it cannot be mistaken for the
// broker's own text.
func Quote(name string) string { return strconv.Quote(clip.Text(name)) }

// Mebibytes rounds a size up, and writes it as the configuration takes it.
func Mebibytes(bytes int64) string { return fmt.Sprintf("%dMiB", (bytes+1<<20-1)>>20) }
