package broker

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"skerry/internal/config"
)

const withBucket = "[tiering]\nendpoint = 'http://127.0.0.1:1'\nbucket = 'edge'\n"

func TestAReloadRefusesAChangeThatDependsOnARestart(t *testing.T) {
	const (
		north    = "site = 'north'\n"
		forward  = "[[forward]]\nbrokers = ['127.0.0.1:1']\ntopics = ['events']\n"
		budget   = "[storage]\ndisk_budget = '1GiB'\n"
		login    = "[[listener]]\nsasl = ['SCRAM-SHA-256']\n"
		everyone = "[[acl]]\nprincipal = 'User:*'\nallow = ['read']\ntopic = 'secret'\n"
		bob      = "[[acl]]\nprincipal = 'User:bob'\nallow = ['read']\ntopic = 'secret'\n"
		memory   = "memory_limit = '1GiB'\n"
		tuning   = "linger = '3s'\npriority = 2\ncompression = 'lz4'\n"
		open     = "[kafka]\n'allow.everyone.if.no.acl.found' = true\n"
	)
	t.Setenv("SKERRY_FORWARD_PASSWORD", "secret")
	rule := func(verb, operation, topic string) string {
		return fmt.Sprintf("%s[[acl]]\nprincipal = 'User:*'\n%s = [%q]\ntopic = %q\n", withACLs, verb, operation, topic)
	}
	for name, c := range map[string]struct{ started, next, refusal string }{
		"a site and a section":         {"", north + forward, "site name"},
		"a section without the site":   {north, forward, "site name"},
		"a section":                    {north, north + forward, ""},
		"a site":                       {"", north, ""},
		"a bucket and a section":       {"", withBucket + forward, ""},
		"a bucket and a lower budget":  {"", withBucket + budget, "[tiering]"},
		"a lower budget":               {"", budget, ""},
		"a login and a right for all":  {withACLs, login + withACLs + everyone, "no login"},
		"a login and a user's right":   {withACLs, login + withACLs + bob, ""},
		"a right for all":              {withACLs, withACLs + everyone, ""},
		"more memory and larger batch": {"", memory + "[kafka]\nmessage.max.bytes = '64MiB'", "memory_limit"},
		"more memory":                  {"", memory, ""},

		"a site and a section's user":   {forward, north + forward + "user = 'north'", "site name"},
		"a site and a section's tuning": {forward, north + forward + tuning, ""},
		"a site and a section's rename": {forward, north + forward + "rename = 'other'", "site name"},
		"a login and fewer operations":  {rule("allow", "all", "a"), login + rule("allow", "read", "a"), ""},
		"a login and more operations":   {rule("allow", "read", "a"), login + rule("allow", "all", "a"), "no login"},
		"a login and fewer topics":      {rule("allow", "read", "*"), login + rule("allow", "read", "a"), ""},
		"a login and more topics":       {rule("allow", "read", "a"), login + rule("allow", "read", "*"), "no login"},
		"a login and a wider denial":    {rule("deny", "read", "a"), login + rule("deny", "all", "*"), ""},
		"a login and a narrower denial": {rule("deny", "read", "*"), login + rule("deny", "read", "a"), "no login"},
		"a login and an anonymous super user": {
			withACLs, login + "[kafka]\n'super.users' = 'User:ANONYMOUS'\n" + withACLs, "no login",
		},
		"a login and topics left open": {
			open + rule("allow", "read", "*"), login + open + rule("allow", "read", "a"), "no login",
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := openFirstState(t, c.started)
			defer s.Close()
			next, err := config.Parse(c.next, config.Overrides{DataDir: s.DataDir})
			must(t, err)
			_, err = s.PrepareReload(next)
			if (err == nil) != (c.refusal == "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
				t.Errorf("got %v, want %q", err, c.refusal)
			}
		})
	}
}

func TestTheCredentialsOfAnotherBucketWaitForTheRestart(t *testing.T) {
	s := openFirstState(t, withBucket)
	defer s.Close()
	for text, applied := range map[string]bool{
		withBucket: true, withBucket + "region = 'other'\n": true, withBucket + "prefix = 'other'\n": false,
	} {
		next, err := config.Parse(text+"credentials_file = 'absent'", config.Overrides{DataDir: s.DataDir})
		must(t, err)
		_, err = s.PrepareReload(next)
		if (err != nil) != applied || slices.Contains(s.ReloadableKeys(next), "tiering.credentials_file") != applied {
			t.Errorf("%q: got %v and the keys %v", text, err, s.ReloadableKeys(next))
		}
	}
}
