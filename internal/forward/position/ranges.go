package position

import (
	"cmp"
	"slices"
)

// maxRanges keeps a position short.
const maxRanges = 8

// Ranges is a sorted list of offset ranges, each given as its first and last offset. It is never changed in place. Past
// maxRanges the closest two are joined, so it may cover more than was added, but never less.
type Ranges [][2]int64

// Has reports whether any range has the offset.
func (s Ranges) Has(offset int64) bool {
	return slices.ContainsFunc(s, func(span [2]int64) bool { return span[0] <= offset && offset <= span[1] })
}

// FirstOr returns the first offset, or another if that is lower or there is none.
func (s Ranges) FirstOr(offset int64) int64 {
	if len(s) == 0 {
		return offset
	}
	return min(s[0][0], offset)
}

// With returns the ranges with another one added.
func (s Ranges) With(first, last int64) Ranges {
	if first > last {
		return s
	}
	all := append(slices.Clone(s), [2]int64{first, last})
	slices.SortFunc(all, func(a, b [2]int64) int { return cmp.Compare(a[0], b[0]) })
	joined := all[:1]
	for _, span := range all[1:] {
		if top := &joined[len(joined)-1]; span[0]-1 <= top[1] {
			top[1] = max(top[1], span[1])
		} else {
			joined = append(joined, span)
		}
	}
	return joined.bounded()
}

// Without returns the ranges with an offset removed.
func (s Ranges) Without(offset int64) (rest Ranges) {
	for _, span := range s {
		if span[0] < offset {
			rest = append(rest, [2]int64{span[0], min(span[1], offset-1)})
		}
		if span[1] > offset {
			rest = append(rest, [2]int64{max(span[0], offset+1), span[1]})
		}
	}
	return rest.bounded()
}

func (s Ranges) bounded() Ranges {
	for len(s) > maxRanges {
		closest := 1
		for i := 2; i < len(s); i++ {
			if s[i][0]-s[i-1][1] < s[closest][0]-s[closest-1][1] {
				closest = i
			}
		}
		s[closest-1][1] = s[closest][1]
		s = slices.Delete(s, closest, closest+1)
	}
	return s
}
