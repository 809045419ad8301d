package acl

import "testing"

func TestAllowsEvery(t *testing.T) {
	for acls, want := range map[string][2]bool{ // without and with AllowIfNoACL
		"allow alice * read topic *":                             {true, true},
		"allow alice * read topic a":                             {false, true},
		"allow bob * read topic a…":                              {false, false},
		"allow alice * read topic *; deny alice * read topic a…": {false, false},
		"allow alice * read topic *; deny alice * all topic a":   {false, false},
		"allow alice * read topic *; deny alice * write topic a": {true, true},
		"allow alice * read topic *; deny bob * read topic a":    {true, true},
		"allow alice * read topic *; deny alice * read group a…": {true, true},
	} {
		for i, options := range []Options{{}, {AllowIfNoACL: true}} {
			if got := policyOf(t, options, acls).AllowsEvery(alice, Right{Read, Topic}); got != want[i] {
				t.Errorf("%s with %+v: got %v", acls, options, got)
			}
		}
	}
}
