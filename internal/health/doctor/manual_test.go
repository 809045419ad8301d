package doctor

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// The rules have no registry, so this test finds their names among the string literals of the code that makes findings.
func TestTheManualListsEveryRule(t *testing.T) {
	read := func(path string) string {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	var source string
	for _, dir := range []string{".", "..", "../../../cmd/skerry/internal/boxcheck"} {
		files, _ := filepath.Glob(dir + "/*.go")
		for _, file := range files {
			if !strings.HasSuffix(file, "_test.go") {
				source += read(file)
			}
		}
	}
	manual, _, _ := strings.Cut(read("../../../docs/reference/doctor.md"), "\n## JSON")

	// Every hyphenated literal is a rule's name, except these.
	known := map[string]bool{"never-sent": true, "not-written": true, "read-only": true, "set-aside": true}
	for _, row := range regexp.MustCompile("(?m)^\\| `([a-z-]+)` \\|").FindAllStringSubmatch(manual, -1) {
		known[row[1]] = true
		if !strings.Contains(source, `"`+row[1]+`"`) {
			t.Errorf("docs/reference/doctor.md lists %s, which is not a rule", row[1])
		}
	}
	ruleName := regexp.MustCompile(`Rule: +"([a-z]+)"|"([a-z]+(?:-[a-z]+)+)"`)
	for _, literal := range ruleName.FindAllStringSubmatch(source, -1) {
		name := literal[1] + literal[2]
		if !known[name] {
			t.Errorf("docs/reference/doctor.md does not list the rule %s", name)
		}
	}
}
