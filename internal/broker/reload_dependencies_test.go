package broker

import (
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
	)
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
	for text, applied := range map[string]bool{withBucket: true, withBucket + "prefix = 'other'\n": false} {
		next, err := config.Parse(text+"credentials_file = 'absent'", config.Overrides{DataDir: s.DataDir})
		must(t, err)
		_, err = s.PrepareReload(next)
		if (err != nil) != applied || slices.Contains(s.ReloadableKeys(next), "tiering.credentials_file") != applied {
			t.Errorf("%q: got %v and the keys %v", text, err, s.ReloadableKeys(next))
		}
	}
}
