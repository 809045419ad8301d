package server_test

import (
	"net/http"
	"testing"
)

func TestOnlyAnAdministratorRunsAnActionThatChangesTheBroker(t *testing.T) {
	const users = allMechanisms + aliceDeclared + rootDeclared
	for name, c := range map[string]struct {
		config string
		want   map[string]int // by user
	}{
		"no users": {"", map[string]int{"": 200}},
		"super users": {
			users + quickRefusals + "super.users = 'root'\n", map[string]int{"": 401, "alice": 403, "root": 200},
		},
		"ACLs": {guarded, map[string]int{"": 401, "alice": 403, "root": 200}},
		"a login": {
			users + "[admin]\nlogin = ['alice']\n" + quickRefusals + "super.users = 'root'\n",
			map[string]int{"": 401, "alice": 403, "root": 401},
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := newLockedBox(t, c.config)
			for _, path := range []string{"/api/accept-gaps", "/api/resend", "/api/unfence"} {
				for user, want := range c.want {
					status, _ := b.askAdmin(http.MethodPost, path, user, alicePassword)
					b.expectEqual(path+" as "+user, status, want)
				}
			}
		})
	}
}

func TestAnyUserOfTheAdminPortMayVerify(t *testing.T) {
	b := newLockedBox(t, guarded+"[admin]\nlogin = ['alice']\n")
	for user, want := range map[string]int{"": 401, "alice": 200} {
		status, _ := b.askAdmin(http.MethodPost, "/api/verify", user, alicePassword)
		b.expectEqual("the status for "+user, status, want)
	}
}
