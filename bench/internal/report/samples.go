package report

import (
	"math"
	"slices"
	"strconv"

	"github.com/dustin/go-humanize"
)

// Samples are repeated measurements of one quantity. Its methods need at least one.
type Samples []float64

// Median is the middle sample, or the mean of the middle two.
func (s Samples) Median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

// Percentile is the smallest sample that at least p percent of them do not exceed.
func (s Samples) Percentile(p int) float64 {
	rank := (p*len(s) + 99) / 100
	return slices.Sorted(slices.Values(s))[max(rank, 1)-1]
}

// spread is a central value and the range of the rounds.
type spread struct{ middle, low, high float64 }

func (s Samples) spread() spread { return spread{s.Median(), slices.Min(s), slices.Max(s)} }

// ratio divides the medians. Its range is that of the ratios within each round,
// which the machine's drift between rounds does not widen.
func ratio(a, b Samples) spread {
	rounds := make(Samples, min(len(a), len(b)))
	for i := range rounds {
		rounds[i] = a[i] / b[i]
	}
	return spread{a.Median() / b.Median(), slices.Min(rounds), slices.Max(rounds)}
}

func (s spread) format(suffix string) string {
	middle, low, high := Number(s.middle), Number(s.low), Number(s.high)
	if middle == undefined {
		return middle
	}
	if low == high {
		return middle + suffix
	}
	return middle + suffix + " (" + low + "–" + high + ")"
}

const undefined = "n/a" // a ratio to zero

// Number writes v to three significant digits.
func Number(v float64) string {
	if math.IsInf(v, 0) || math.IsNaN(v) {
		return undefined
	}
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(v, 'e', 2, 64), 64)
	return humanize.Commaf(rounded)
}
