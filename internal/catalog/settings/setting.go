// Package settings defines the topic and broker settings that go by their Kafka
// names: types, defaults, checks, and which value wins when several are given.
//
// A topic's value comes from the first of these that has one: the topic itself,
// this broker's dynamic settings, the cluster's dynamic settings, the
// configuration file, the default.
package settings

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Values holds settings by name, as the text that they were given in.
type Values map[string]string

// The types of settings.
const (
	boolean = kmsg.ConfigTypeBoolean
	text    = kmsg.ConfigTypeString
	short   = kmsg.ConfigTypeShort
	integer = kmsg.ConfigTypeInt
	long    = kmsg.ConfigTypeLong
	double  = kmsg.ConfigTypeDouble
	list    = kmsg.ConfigTypeList
)

var integerBits = map[kmsg.ConfigType]int{short: 16, integer: 32, long: 64}

const (
	maxInt  = "2147483647"
	maxLong = "9223372036854775807"
)

// A setting is one row of the topic or the broker table.
type setting struct {
	name   string
	kind   kmsg.ConfigType
	preset string // the default
	check  check  // nil admits every value of the type
	doc    string

	noPreset bool // null until it is set
	inert    bool // accepted and described, but nothing acts on it
	hidden   bool // described only where it is set
	dynamic  bool // a broker setting that clients may change

	// synonyms are the broker settings that give a topic setting its default, the strongest first.
	synonyms []string
}

// A check validates a value in canonical form.
type check func(name, value string) error

// invalid returns an error in Kafka's wording, since tools show the text and programs match on it.
func invalid(name, value, reason string) error {
	//nolint:staticcheck // Kafka's wording
	return fmt.Errorf("Invalid value %s for configuration %s: %s", value, name, reason)
}

var decimal = regexp.MustCompile(`^([+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)[fFdD]?$`)

// canonical returns a value in the form in which Kafka describes it.
func (s *setting) canonical(given string) (string, error) {
	value := strings.TrimSpace(given)
	switch s.kind {
	case boolean:
		if value = strings.ToLower(value); value != "true" && value != "false" {
			return "", invalid(s.name, given, "Expected value to be either true or false")
		}
	case short, integer, long:
		n, err := strconv.ParseInt(value, 10, integerBits[s.kind])
		if err != nil {
			return "", invalid(s.name, given, "Not a number of type "+s.kind.String())
		}
		value = strconv.FormatInt(n, 10)
	case double:
		match := decimal.FindStringSubmatch(value)
		if match == nil {
			return "", invalid(s.name, given, "Not a number of type DOUBLE")
		}
		value = formatDouble(toFloat(match[1]))
	case list:
		value = strings.Join(splitList(value), ",")
	}
	return value, nil
}

// parse returns the canonical form of a value that passes the setting's check.
func (s *setting) parse(given string) (string, error) {
	value, err := s.canonical(given)
	if err == nil && s.check != nil {
		err = s.check(s.name, value)
	}
	return value, err
}

// splitList returns the distinct items of a list.
func splitList(value string) []string {
	if value = strings.TrimSpace(value); value == "" {
		return nil
	}
	var items []string
	seen := map[string]bool{}
	for item := range strings.SplitSeq(value, ",") {
		if item = strings.TrimSpace(item); !seen[item] {
			seen[item] = true
			items = append(items, item)
		}
	}
	return items
}

// formatDouble prints as Java does: 1.0, 0.5, 1.0E-4.
func formatDouble(f float64) string {
	digits, exponent := strconv.FormatFloat(f, 'f', -1, 64), ""
	if size := math.Abs(f); size != 0 && (size < 1e-3 || size >= 1e7) {
		digits, exponent, _ = strings.Cut(strconv.FormatFloat(f, 'E', -1, 64), "E")
		exponent = "E" + strconv.FormatInt(toInt(exponent), 10)
	}
	if !strings.Contains(digits, ".") {
		digits += ".0"
	}
	return digits + exponent
}

// toInt and toFloat read a value whose form has been checked.
func toInt(value string) int64 {
	n, _ := strconv.ParseInt(value, 10, 64)
	return n
}

func toFloat(value string) float64 {
	f, _ := strconv.ParseFloat(value, 64)
	return f
}

func atLeast(least int64) check { return between(least, math.MaxInt64) }

func between(least, most int64) check {
	return func(name, value string) error {
		switch n := toFloat(value); {
		case n < float64(least):
			return invalid(name, value, fmt.Sprintf("Value must be at least %d", least))
		case n > float64(most):
			return invalid(name, value, fmt.Sprintf("Value must be no more than %d", most))
		}
		return nil
	}
}

func oneOf(choices ...string) check {
	return func(name, value string) error {
		if !slices.Contains(choices, value) {
			return invalid(name, value, "String must be one of: "+strings.Join(choices, ", "))
		}
		return nil
	}
}

// only returns a check that accepts just the one value that describes how Skerry works.
func only(truth, because string) check {
	return func(name, value string) error {
		if value != truth {
			return invalid(name, value, "Value must be "+truth+", because "+because)
		}
		return nil
	}
}

// notZero is the check for a time limit, where a negative value means no limit.
func notZero(name, value string) error {
	if value == "0" {
		return invalid(name, value, "Value must be at least 1, or -1 for no limit")
	}
	return nil
}

func gzipLevel(name, value string) error {
	if level := toInt(value); level != -1 && (level < 1 || level > 9) {
		return invalid(name, value, "Value must be between 1 and 9 or equal to -1")
	}
	return nil
}

func cleanupPolicy(name, value string) error {
	if value == "" {
		return nil
	}
	for policy := range strings.SplitSeq(value, ",") {
		if policy == "" {
			//nolint:staticcheck // Kafka's wording
			return fmt.Errorf("Configuration '%s' values must not be empty.", name)
		}
		if err := oneOf("compact", "delete")(name, policy); err != nil {
			return err
		}
	}
	return nil
}

var replicaList = regexp.MustCompile(`^(\*|(\d+:\d+)?(,(\d+:\d+)?)*)$`)

func throttledReplicas(name, value string) error {
	if !replicaList.MatchString(value) {
		return invalid(name, "["+strings.ReplaceAll(value, ",", ", ")+"]", name+
			" must be the literal '*' or a list of replicas in the following format: "+
			"[partitionId]:[brokerId],[partitionId]:[brokerId],...")
	}
	return nil
}

// A table is a set of settings, sorted by name.
type table struct {
	all    []*setting
	byName map[string]*setting
}

func newTable(rows []setting) table {
	t := table{byName: make(map[string]*setting, len(rows))}
	for i := range rows {
		t.all = append(t.all, &rows[i])
		t.byName[rows[i].name] = &rows[i]
	}
	slices.SortFunc(t.all, func(a, b *setting) int { return strings.Compare(a.name, b.name) })
	return t
}
