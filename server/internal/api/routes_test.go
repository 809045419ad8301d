package api

import "testing"

func TestEveryRouteHasARule(t *testing.T) {
	for _, r := range routes {
		if len(r.rule) == 0 {
			t.Errorf("%s has no rule: give its route the rights that it needs, or noRight", r.key.Name())
		}
	}
}
