package config

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

// sectionLine comes before the table that has a section's keys in its first column.
var sectionLine = regexp.MustCompile("^(?:Under|Each) `\\[+(\\w+)\\]+`")

func TestTheManualListsEveryKey(t *testing.T) {
	manual, err := os.ReadFile("../../docs/reference/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	ownKeys, _, _ := strings.Cut(string(manual), "\n## Values")
	listed, prefix := map[string]bool{}, ""
	for line := range strings.Lines(ownKeys) {
		if match := sectionLine.FindStringSubmatch(line); match != nil {
			prefix = match[1] + "."
		}
		if strings.HasPrefix(line, "| `") {
			for key := range strings.SplitSeq(strings.Split(line, "|")[1], ",") {
				listed[prefix+strings.Trim(key, " `")] = true
			}
		}
	}
	keys := map[string]bool{}
	for _, s := range sections {
		for _, key := range s.keys {
			keys[strings.TrimPrefix(s.name+"."+key, ".")] = true
		}
	}
	for key := range keys {
		if !listed[key] {
			t.Errorf("docs/reference/configuration.md does not list %s", key)
		}
	}
	for key := range listed {
		if !keys[key] && key != "topic.name" && key != "topic.partitions" {
			t.Errorf("docs/reference/configuration.md lists %s, which is not a key", key)
		}
	}
}
