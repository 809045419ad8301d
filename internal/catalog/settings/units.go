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

// DoubtUnit returns a warning if a retention, as a person wrote it, has no unit and is so small that another unit was
// probably meant. Otherwise it returns "". Kafka accepts such values, so they are no error.
func DoubtUnit(name, text string) string {
	n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	if err != nil || n < 0 {
		return ""
	}
	example := n
	if n == 0 || n > 1000 {
		example = 30
	}
	switch setting := strings.TrimPrefix(name, "log."); {
	case setting == "retention.ms" && n < time.Hour.Milliseconds(): // This includes 30 days written in seconds.
		return fmt.Sprintf("%s=%d is in milliseconds, so records are deleted once they are %v old. "+
			"Write a unit, such as %dd for days, or -1 for no limit.", name, n,
			time.Duration(n)*time.Millisecond, example)
	case setting == "retention.bytes" && n < 1<<20:
		return fmt.Sprintf("%s=%d is in bytes, so nearly all records are deleted. "+
			"Write a unit, such as %dGiB, or -1 for no limit.", name, n, example)
	}
	return ""
}

// ParseTopicSetting reads a topic's setting from a configuration file, where times and sizes may carry a unit.
func ParseTopicSetting(name, text string) (string, error) {
	value, err := WithoutUnit(name, text)
	if err != nil {
		return "", err
	}
	return value, CheckEach(Values{name: value})
}
