package position

import (
	"cmp"
	"slices"
)

// maxRanges keeps a position short.
const maxRanges = 8

// Ranges are ranges of offsets in order, each as its first and its last. They are never changed in place.
// Past maxSpans the closest two are joined, so they may cover more than was added, and never less.
type Ranges [][2]int64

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
