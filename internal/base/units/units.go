// Package units reads sizes and durations as people type them, and says what
// is wrong with one that could mean two things.
package units

import (
	"fmt"
	"math/big"
	"regexp"
	"strings"
	"time"
)

// A term is a number and its unit, such as "1.5 GB" or "30m".
var term = regexp.MustCompile(`^(\d+(?:_\d+)*(?:\.\d+)?|\.\d+)[\s\p{Zs}]*(\p{L}*)[\s\p{Zs}]*`)

// thousands matches "1.000" and "12.500", which much of the world reads as whole numbers.
var thousands = regexp.MustCompile(`^[1-9]\d{0,2}\.\d\d0$`)

var sizeUnits = map[string]int64{
	"": 1, "b": 1, "byte": 1, "bytes": 1,
	"kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12,
	"kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "tib": 1 << 40,
	"ki": 1 << 10, "mi": 1 << 20, "gi": 1 << 30, "ti": 1 << 40,
	// A lone letter is binary, as it is for systemd, Docker and the JVM.
	"k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40,
}

const day = 24 * time.Hour

var durationUnits = map[string]time.Duration{
	"ns": time.Nanosecond, "us": time.Microsecond, "µs": time.Microsecond, "μs": time.Microsecond,
	"ms": time.Millisecond, "millisecond": time.Millisecond, "milliseconds": time.Millisecond,
	"s": time.Second, "sec": time.Second, "secs": time.Second, "second": time.Second, "seconds": time.Second,
	"m": time.Minute, "min": time.Minute, "mins": time.Minute, "minute": time.Minute, "minutes": time.Minute,
	"h": time.Hour, "hr": time.Hour, "hrs": time.Hour, "hour": time.Hour, "hours": time.Hour,
	"d": day, "day": day, "days": day,
	"w": 7 * day, "week": 7 * day, "weeks": 7 * day,
}

// ParseSize returns the bytes in a size such as "4096", "512MB" or "1.5 GiB".
// kB, MB, GB and TB are powers of 1000; KiB, MiB, GiB, TiB and a lone K, M, G
// or T are powers of 1024. Case does not matter.
func ParseSize(text string) (int64, error) {
	refuse := func(why string) (int64, error) { return 0, fmt.Errorf("%q is not a size: %s", text, why) }
	const example = `write a number and a unit, such as "512MB" or "1GiB"`

	number, unit, rest, why := cutTerm(strings.TrimSpace(text), example)
	if why != "" {
		return refuse(why)
	}
	scale, known := sizeUnits[strings.ToLower(unit)]
	switch {
	case rest != "":
		return refuse(example)
	case !known:
		return refuse(fmt.Sprintf("the unit %q is not one of B, kB, MB, GB, TB, KiB, MiB, GiB and TiB", unit))
	case scale == 1 && !number.IsInt():
		return refuse("a number of bytes must be whole")
	}
	bytes, ok := floor(number.Mul(number, big.NewRat(scale, 1)))
	if !ok {
		return refuse("it is too large")
	}
	return bytes, nil
}

// ParseDuration reads a duration such as "500ms", "7d", "1h30m" or "2 weeks".
// Only zero may go without a unit.
func ParseDuration(text string) (time.Duration, error) {
	refuse := func(why string) (time.Duration, error) { return 0, fmt.Errorf("%q is not a duration: %s", text, why) }
	const example = `write a number and a unit, such as "500ms", "30s" or "7d"`

	rest := strings.TrimSpace(text)
	if rest == "0" {
		return 0, nil
	}
	total := new(big.Rat)
	for {
		number, unit, after, why := cutTerm(rest, example)
		scale, known := durationUnits[strings.ToLower(unit)]
		switch {
		case why != "":
			return refuse(why)
		case unit == "":
			return refuse("it needs a unit: ms, s, m, h, d or w")
		case unit == "M":
			return refuse(`"M" could be minutes or months: write "m" for minutes, or use days`)
		case !known:
			return refuse(fmt.Sprintf("the unit %q is not one of us, ms, s, m, h, d and w", unit))
		}
		total.Add(total, number.Mul(number, big.NewRat(int64(scale), 1)))
		if rest = after; rest == "" {
			break
		}
	}
	nanos, ok := floor(total)
	if !ok {
		return refuse("it is too long")
	}
	return time.Duration(nanos), nil
}

// cutTerm takes the first term off text, or says why it cannot.
func cutTerm(text, example string) (number *big.Rat, unit, rest, why string) {
	match := term.FindStringSubmatch(text)
	switch {
	case strings.HasPrefix(text, "-"):
		return nil, "", "", "it cannot be negative"
	case match == nil:
		return nil, "", "", example
	case strings.HasPrefix(text[len(match[1]):], ","):
		return nil, "", "", "a comma could mark decimals or thousands: write 1.5 or 1500"
	case thousands.MatchString(match[1]):
		return nil, "", "", "the point could mark decimals or thousands: write 1.5 or 1500"
	}
	number, _ = new(big.Rat).SetString(strings.ReplaceAll(match[1], "_", "")) // the pattern admits only numbers
	return number, match[2], text[len(match[0]):], ""
}

func floor(r *big.Rat) (n int64, fits bool) {
	whole := new(big.Int).Quo(r.Num(), r.Denom())
	return whole.Int64(), whole.IsInt64()
}
