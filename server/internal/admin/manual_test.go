package admin

import (
	"maps"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	rebalances "skerry/internal/base/rebalance"
	"skerry/internal/health"
)

// inManual returns what stands between backquotes in one column of the tables of a part of the page.
func inManual(t *testing.T, heading string, column int) []string {
	t.Helper()
	page, err := os.ReadFile("../../../docs/reference/admin.md")
	if err != nil {
		t.Fatal(err)
	}
	_, part, _ := strings.Cut(string(page), "\n## "+heading+"\n")
	part, _, _ = strings.Cut(part, "\n## ")
	names, quoted := map[string]bool{}, regexp.MustCompile("`([^`?]+)[^`]*`")
	for line := range strings.Lines(part) {
		if cells := strings.Split(line, "|"); len(cells) > column {
			for _, name := range quoted.FindAllStringSubmatch(cells[column], -1) {
				names[name[1]] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(names))
}

func TestTheManualHasEveryRoute(t *testing.T) {
	served := slices.AppendSeq([]string{"/", "/healthz", "/readyz", "/metrics", "/debug/pprof/"}, maps.Keys(api))
	slices.Sort(served)
	if diff := cmp.Diff(served, inManual(t, "Routes", 1)); diff != "" {
		t.Errorf("-served +listed:\n%s", diff)
	}
}

func TestTheManualHasEveryField(t *testing.T) {
	served := map[string]bool{}
	for _, answer := range []any{
		health.Report{}, health.Timeline{}, health.Storage{}, health.Trace{}, health.TopicDetail{},
		health.GroupDetail{}, health.QueueDetail{}, rebalances.Report{},
		health.Verification{},
	} {
		addFields(served, reflect.TypeOf(answer))
	}
	if diff := cmp.Diff(slices.Sorted(maps.Keys(served)), inManual(t, "Fields", 2)); diff != "" {
		t.Errorf("-served +listed:\n%s", diff)
	}
}

func addFields(names map[string]bool, of reflect.Type) {
	switch of.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map:
		addFields(names, of.Elem())
	case reflect.Struct:
		for field := range of.Fields() {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if !field.IsExported() || name == "-" {
				continue
			}
			if !field.Anonymous {
				names[name] = true
			}
			addFields(names, field.Type)
		}
	}
}
