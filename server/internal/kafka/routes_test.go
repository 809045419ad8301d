package kafka

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"skerry/internal/broker"
	"skerry/server/internal/kafka/api"
)

func TestEveryRouteDeclaresItsRights(t *testing.T) {
	for _, r := range NewServer(new(broker.State), nil).routes {
		if len(r.Rights) == 0 {
			t.Errorf("%s has no rights: give its route the rights that it needs, or api.NoRight", r.Name)
		}
	}
}

func TestTheManualGivesEveryRoutesRights(t *testing.T) {
	var rules []string
	apis := map[string][]string{}
	for _, r := range NewServer(new(broker.State), nil).routes {
		rights := make([]string, len(r.Rights))
		for i, right := range r.Rights {
			rights[i] = fmt.Sprint(right.Operation, " ", right.Resource)
			if right == api.NoRight {
				rights[i] = "none"
			}
		}
		rule := strings.Join(rights, ", ")
		if apis[rule] == nil {
			rules = append(rules, rule)
		}
		apis[rule] = append(apis[rule], r.Name)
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

func TestNoAPIHasTwoRoutes(t *testing.T) {
	s := NewServer(new(broker.State), nil)
	for _, r := range s.routes {
		if s.route(int16(r.Key)) != r {
			t.Errorf("%s has two routes", r.Name)
		}
	}
}
