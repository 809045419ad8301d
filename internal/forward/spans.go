package forward

import (
	"cmp"
	"slices"
)

// maxSpans keeps a position short.
const maxSpans = 8

// spans are ranges of offsets in order, each as its first and its last. They are never changed in place.
// Past maxSpans the closest two are joined, so they may cover more than was added, and never less.
type spans [][2]int64

func (s spans) has(offset int64) bool {
	return slices.ContainsFunc(s, func(span [2]int64) bool { return span[0] <= offset && offset <= span[1] })
}

// firstOr returns the first offset, or another if that is lower or there is none.
func (s spans) firstOr(offset int64) int64 {
	if len(s) == 0 {
		return offset
	}
	return min(s[0][0], offset)
}

func (s spans) with(first, last int64) spans {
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

func (s spans) without(offset int64) (rest spans) {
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

func (s spans) bounded() spans {
	for len(s) > maxSpans {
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
