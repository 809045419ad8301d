package kafka

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestEveryRouteHasARule(t *testing.T) {
	for _, r := range routes {
		if len(r.rule) == 0 {
			t.Errorf("%s has no rule: give its route the rights that it needs, or noRight", r.key.Name())
		}
	}
}

func TestTheManualGivesEveryRule(t *testing.T) {
	var rules []string
	apis := map[string][]string{}
	for _, r := range routes {
		rights := make([]string, len(r.rule))
		for i, right := range r.rule {
			if rights[i] = fmt.Sprint(right.Operation, " ", right.Resource); right == noRight {
				rights[i] = "none"
			}
		}
		rule := strings.Join(rights, ", ")
		if apis[rule] == nil {
			rules = append(rules, rule)
		}
		apis[rule] = append(apis[rule], r.key.Name())
	}
	var table strings.Builder
	for _, rule := range rules {
		fmt.Fprintf(&table, "| %s | %s |\n", strings.Join(apis[rule], ", "), rule)
	}
	manual, err := os.ReadFile("../../../docs/reference/rights.md")
	if err != nil || !strings.Contains(string(manual), "|\n"+table.String()+"\n") {
		t.Errorf("docs/reference/rights.md (%v) should have these rows:\n%s", err, &table)
	}
}
