package acl

import (
	"net/netip"
	"strings"
	"testing"
)

// entryOf reads "allow alice * read topic name", where a name that ends in "…" is a prefix.
func entryOf(t *testing.T, text string) (a ACL) {
	t.Helper()
	words := strings.Fields(text)
	a.Principal, a.Host, a.Pattern = "User:"+words[1], words[2], Literal
	var prefixed bool
	if a.Name, prefixed = strings.CutSuffix(words[5], "…"); prefixed {
		a.Pattern = Prefixed
	}
	for _, err := range []error{
		a.Permission.UnmarshalText([]byte(words[0])), a.Operation.UnmarshalText([]byte(words[3])),
		a.Resource.UnmarshalText([]byte(words[4])), a.Check(),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	return a
}

func policyOf(t *testing.T, options Options, texts string) *Policy {
	t.Helper()
	var entries []ACL
	for text := range strings.FieldsFuncSeq(texts, func(r rune) bool { return r == ';' }) {
		entries = append(entries, entryOf(t, text))
	}
	return NewPolicy(entries, options)
}

var alice = Subject{"User:alice", netip.MustParseAddr("10.0.0.1")}

func TestDecisions(t *testing.T) {
	for _, test := range []struct {
		acls    string
		options Options
		op      Operation
		want    bool
	}{
		{acls: "", op: Read},
		{acls: "allow alice * read topic logs", op: Read, want: true},
		{acls: "allow alice * read topic logs", op: Write},
		{acls: "allow alice * read group logs", op: Read},
		{acls: "allow bob * read topic logs", op: Read},
		{acls: "allow * * all topic *", op: Read, want: true},
		{acls: "allow alice * read topic lo", op: Read},
		{acls: "allow alice * read topic lo…", op: Read, want: true},
		{acls: "allow alice * read topic logs…", op: Read, want: true},
		{acls: "allow alice * read topic logs2…", op: Read},
		{acls: "allow alice * read topic *…", op: Read},
		{acls: "allow alice 10.0.0.1 read topic logs", op: Read, want: true},
		{acls: "allow alice ::ffff:10.0.0.1 read topic logs", op: Read, want: true},
		{acls: "allow alice 10.0.0.0/31 read topic logs", op: Read, want: true},
		{acls: "allow alice 10.0.0.2/31 read topic logs", op: Read},
		{acls: "allow alice localhost read topic logs", op: Read},
		{acls: "allow alice * read topic logs; deny * * all topic l…", op: Read},
		{acls: "allow alice * delete topic logs", op: Describe, want: true},
		{acls: "allow alice * create topic logs", op: Describe},
		{acls: "allow alice * alter-configs topic logs", op: DescribeConfigs, want: true},
		{acls: "allow alice * alter-configs topic logs", op: Describe},
		{acls: "allow alice * write topic logs; deny alice * read topic logs", op: Describe, want: true},
		{acls: "allow alice * read topic logs; deny alice * describe topic logs", op: Read, want: true},
		{acls: "deny alice * all topic *", options: Options{SuperUsers: []string{"User:alice"}}, op: Read, want: true},
		{acls: "allow bob * read topic other", options: Options{AllowIfNoACL: true}, op: Read, want: true},
		{acls: "deny bob * write topic l…", options: Options{AllowIfNoACL: true}, op: Read},
	} {
		p, right := policyOf(t, test.options, test.acls), Right{test.op, Topic}
		var got bool
		allocs := testing.AllocsPerRun(1, func() { got = p.Allows(alice, right, "logs") })
		if got != test.want || allocs > 0 {
			t.Errorf("%s with %+v: to %s is %v, with %v allocations", test.acls, test.options, test.op, got, allocs)
		}
	}
}

func TestIncludes(t *testing.T) {
	for _, c := range []struct{ wide, narrow string }{
		{"allow * * all topic a", "allow * * read topic a"},
		{"allow * * read topic a", "allow * * describe topic a"},
		{"allow * * read topic *", "allow * * read topic a…"},
		{"allow * * read topic *", "allow * * read topic *…"},
		{"allow * * read topic a…", "allow * * read topic a"},
		{"allow * * read topic a…", "allow * * read topic ab…"},
		{"deny * * read topic a", "deny * 10.0.0.0/8 read topic a"},
		{"deny * 10.0.0.0/8 read topic a", "deny * 10.0.0.0/24 read topic a"},
	} {
		wide, narrow := entryOf(t, c.wide), entryOf(t, c.narrow)
		if !wide.Includes(narrow) || narrow.Includes(wide) || !narrow.Includes(narrow) {
			t.Errorf("%q is not found to be wider than %q", c.wide, c.narrow)
		}
	}
}

func TestJavaSpellingOfAnIPv6Host(t *testing.T) {
	p := policyOf(t, Options{}, "allow alice 0:0:0:0:0:0:0:1 read topic logs")
	if !p.Allows(Subject{"User:alice", netip.IPv6Loopback()}, Right{Read, Topic}, "logs") {
		t.Error("it does not match ::1")
	}
}

func TestAllowsSome(t *testing.T) {
	for acls, want := range map[string]bool{
		"allow alice * read topic a":                                  false,
		"allow alice * write transactional-id a":                      false,
		"allow alice * write topic a":                                 true,
		"allow alice * write topic a; deny alice * write topic a":     false,
		"allow alice * write topic a…; deny alice * write topic a":    true,
		"allow alice * write topic ab…; deny alice * write topic a…":  false,
		"allow alice * write topic a…; deny alice * write topic ab…":  true,
		"allow alice * write topic *; deny alice * write topic a…":    true,
		"allow alice * write topic a; deny alice * all topic *":       false,
		"allow alice 10.0.0.2 write topic a; allow bob * all topic *": false,
	} {
		if got := policyOf(t, Options{}, acls).AllowsSome(alice, Right{Write, Topic}); got != want {
			t.Errorf("%s: got %v", acls, got)
		}
	}
}
