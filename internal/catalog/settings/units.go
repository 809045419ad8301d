package settings

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"skerry/internal/base/units"
)

// timeUnit returns the unit that a setting's name ends in, or 0 if it is not a time.
func timeUnit(name string) time.Duration {
	switch name[strings.LastIndexByte(name, '.')+1:] {
	case "ms":
		return time.Millisecond
	case "seconds":
		return time.Second
	case "minutes":
		return time.Minute
	case "hours":
		return time.Hour
	}
	return 0
}

// WithoutUnit turns "7d" or "1GiB" into a count of the unit in the setting's name.
func WithoutUnit(name, value string) (string, error) {
	if _, err := strconv.ParseInt(strings.TrimSpace(value), 10, 64); err == nil {
		return value, nil
	}
	unit, isSize := timeUnit(name), strings.HasSuffix(name, ".bytes")
	switch word := strings.ToLower(value); {
	case unit == 0 && !isSize:
		return value, nil
	case word == "unlimited" || word == "forever" || word == "infinite":
		return "", fmt.Errorf("write -1 for %q, if the setting can have no limit", value)
	case isSize:
		size, err := units.ParseSize(value)
		return strconv.FormatInt(size, 10), err
	}
	duration, err := units.ParseDuration(value)
	if err == nil && duration%unit != 0 {
		err = fmt.Errorf("%q is not a whole number of the unit in that name", value)
	}
	return strconv.FormatInt(int64(duration/unit), 10), err
}

// ParseTopicSetting reads a topic's setting from a configuration file, where times and sizes may carry a unit.
func ParseTopicSetting(name, text string) (string, error) {
	value, err := WithoutUnit(name, text)
	if err != nil {
		return "", err
	}
	return value, CheckEach(Values{name: value})
}
