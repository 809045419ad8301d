// Package clip shortens text that a client chose, such as a group id, before it is logged or kept for monitoring.
package clip

import "strings"

// MaxBytes is the length of the longest text that Text returns.
const MaxBytes = 255

// Text shortens s by leaving out its middle. The end stays, because that is what tells member ids apart.
func Text(s string) string {
	const gap, half = "...", (MaxBytes - 3) / 2
	if len(s) <= MaxBytes {
		return s
	}
	return strings.ToValidUTF8(s[:half]+gap+s[len(s)-half:], "")
}
