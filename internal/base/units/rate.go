package units

import (
	"fmt"
	"math/big"
	"strings"
)

var bitUnits = map[string]int64{"bit": 1, "kbit": 1e3, "mbit": 1e6, "gbit": 1e9}

// ParseRate returns the bytes a second in a rate such as "2Mbit/s", "2 Mbps" or "250kB/s".
// Bits and bytes differ eightfold, so a unit that could be either is refused.
func ParseRate(text string) (int64, error) {
	refuse := func(why string) (int64, error) { return 0, fmt.Errorf("%q is not a rate: %s", text, why) }
	const example = `write bits or bytes a second, such as "2Mbit/s" or "250kB/s"`

	number, unit, rest, why := cutTerm(strings.TrimSpace(text), example)
	if why != "" {
		return refuse(why)
	}
	if rest != "" && !strings.EqualFold(strings.ReplaceAll(rest, " ", ""), "/s") {
		return refuse(example)
	}
	if prefix, ok := strings.CutSuffix(unit, "bps"); ok {
		unit = prefix + "bit"
	}
	unit = strings.TrimSuffix(unit, "ps")
	bits, known := bitUnits[strings.TrimSuffix(strings.ToLower(unit), "s")]
	if !known {
		bits = 8 * sizeUnits[strings.ToLower(unit)]
		if bits == 0 || !strings.HasSuffix(unit, "B") {
			return refuse("the unit must tell bits from bytes: " + example)
		}
	}
	bytes, ok := floor(number.Mul(number, big.NewRat(bits, 8)))
	if !ok {
		return refuse("it is too large")
	}
	return bytes, nil
}
