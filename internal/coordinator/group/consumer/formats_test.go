package consumer

import (
	"math"
	"testing"

	"github.com/twmb/franz-go/pkg/kbin"

	"skerry/internal/testkit/formattest"
)

func TestTheFixturesHoldEveryKindOfRecord(t *testing.T) {
	var prefixes []string
	for kind := range int16(math.MaxInt16) {
		if emptyValue(kind) != nil {
			prefixes = append(prefixes, string(kbin.AppendInt16(nil, kind)))
		}
	}
	formattest.ExpectKeys(t, prefixes...)
}
