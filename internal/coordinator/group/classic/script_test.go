package classic

import (
	"strings"
	"testing"

	"skerry/internal/testkit/transcript"
)

// world.exec lists the verbs.
func TestTranscripts(t *testing.T) {
	transcript.Run(t, func(t *testing.T) (func(string), *strings.Builder) {
		w := newWorld(t)
		return w.exec, &w.out
	})
}
