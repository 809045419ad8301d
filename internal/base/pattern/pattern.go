// Package pattern compiles the regular expressions that clients send, with a limit on their cost.
package pattern

import (
	"regexp"
	"regexp/syntax"
)

// Whole compiles an expression so that it matches only whole names. Its memory, and its time for each byte of a name,
// grow with the steps of its program. Counted repeats give even a short expression many steps, so maxSteps limits
// those and not the length.
func Whole(expression string, maxSteps int) (*regexp.Regexp, error) {
	parsed, err := syntax.Parse(expression, syntax.Perl)
	if err != nil {
		return nil, err
	}
	if steps(parsed) > maxSteps {
		return nil, &syntax.Error{Code: syntax.ErrLarge}
	}
	return regexp.Compile(`^(?:` + parsed.String() + `)$`)
}

// steps estimates the size of an expression's program without building it.
func steps(re *syntax.Regexp) int {
	n := 1
	if re.Op == syntax.OpLiteral {
		n = len(re.Rune)
	}
	for _, sub := range re.Sub {
		n += steps(sub)
	}
	return n * max(1, re.Min, re.Max)
}
