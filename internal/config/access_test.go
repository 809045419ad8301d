package config

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

const aclsOn = "[security]\nacls = true\n"

func TestDeclaredACLs(t *testing.T) {
	text := aclsOn + `
[kafka]
super.users = ["admin", "User:CN=box,O=north"]

[[acl]]
principal = "CN=pump,O=north"
allow = "Read, WRITE"
deny = ["DESCRIBE_CONFIGS"]
topic_prefix = "logs."
transactional_id = ["pump"]
host = "10.0.0.0/8"
`
	want := `[deny "User:CN=pump,O=north" from "10.0.0.0/8" to describe-configs prefixed topic "logs." ` +
		`allow "User:CN=pump,O=north" from "10.0.0.0/8" to read prefixed topic "logs." ` +
		`allow "User:CN=pump,O=north" from "10.0.0.0/8" to write prefixed topic "logs." ` +
		`allow "User:CN=pump,O=north" from "10.0.0.0/8" to write literal transactional-id "pump"]`
	for _, form := range []string{"as typed", "as written back"} {
		c, err := Parse(text, Overrides{})
		if err != nil {
			t.Fatalf("%s: %v", form, err)
		}
		got := fmt.Sprint(c.Access.Declared)
		if got != want || !c.Access.On ||
			!slices.Equal(c.Kafka.Access.SuperUsers, []string{"User:admin", "User:CN=box,O=north"}) {
			t.Errorf("%s: got %s and super users %q", form, got, c.Kafka.Access.SuperUsers)
		}
		var written strings.Builder
		if err := c.WriteTOML(&written); err != nil {
			t.Fatal(err)
		}
		text = written.String()
	}
}

func TestACLsThatWouldNotDoWhatTheySay(t *testing.T) {
	const table = aclsOn + "[[acl]]\nprincipal = 'a'\n"
	for text, want := range map[string]string{
		"[[acl]]\nprincipal = 'a'\ndeny = 'all'\ntopic = 't'": "set acls = true under [security]",
		table + "topic = 't'":                                              ":3: acl: name the operations",
		table + "deny = 'all'":                                             "name a topic",
		table + "deny = 'all'\ncluster = false":                            "name a topic",
		table + "deny = 'any'\ntopic = 't'":                                "any means nothing for a topic",
		table + "deny = 'write'\ntopic = 't'\ngroup = 'g'":                 "write means nothing for a group",
		table + "deny = 'all'\ntopic = 'a, b'":                             "give each name on its own",
		table + "deny = 'all'\ngroup = 'app-*'":                            "give a prefix without it",
		table + "deny = 'all'\ntopic_prefix = '*'":                         "give a prefix without it",
		table + "deny = 'all'\ntopic_prefix = ''":                          "name is empty",
		table + "deny = 'all'\ntopic = 't'\nhost = 'localhost'":            "names are not looked up",
		table + "allow = 'all'\ntopic = 't'\nhost = []":                    ":7: acl.host: the list is empty",
		table + "allow = 'all'\ntopics = ['t']":                            "topic",
		aclsOn + "[[acl]]\nprincipal = 'user:a'\ndeny = 'all'\ntopic = 1":  `must begin with "User:"`,
		aclsOn + "[[acl]]\nprincipal = 'User: a'\ndeny = 'all'\ntopic = 1": "has a space",
		"[kafka]\nsuper.users = 'User:a, User:b'":                          ":2: super.users: ",
		"[kafka]\nsuper.users = '*'":                                       "not a wildcard here",
		"[kafka]\nauthorizer.class.name = 'x'":                             "acls = true under [security]",
		"[security]\nsuper.users = 'a'":                                    "[kafka]",
	} {
		if _, err := Parse(text, Overrides{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v; want %q", text, err, want)
		}
	}
}
