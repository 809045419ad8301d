// Package display prints a command's output, as text and tables for people or as JSON for scripts. Names and values
// that clients chose are escaped, so that they cannot send control sequences to a terminal.
package display

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
)

// Text returns s with control characters and bytes that are not UTF-8 written
// as escapes, such as \n and \x1b.
func Text(s string) string {
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if isTerminalControl(r) || (r == utf8.RuneError && size == 1) {
			b.WriteString(strings.Trim(strconv.Quote(s[:size]), `"`))
		} else {
			b.WriteString(s[:size])
		}
		s = s[size:]
	}
	return b.String()
}

func isTerminalControl(r rune) bool {
	return unicode.IsControl(r) ||
		(r > unicode.MaxLatin1 && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp))
}

var plainWord = regexp.MustCompile(`^[\pL\pN_.][\pL\pN_.@:+/-]*$`)

// IsPlainWord reports whether a shell takes s as it stands, and not as a flag.
func IsPlainWord(s string) bool { return plainWord.MatchString(s) }

// Word returns s as it goes in a suggested command, or the placeholder if
// pasting s into a shell would need care.
func Word(s, placeholder string) string {
	if IsPlainWord(s) {
		return s
	}
	return placeholder
}

// Count returns "1 record" or "2 records".
func Count[N int | int32 | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// IsTerminal reports whether a stream is a terminal.
func IsTerminal(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}
