package config

import (
	"reflect"
	"slices"
	"testing"
)

// everySection has each section once, and something in each list and map.
const everySection = `
[[listener]]
sasl = "PLAIN"
[admin]
login = "a"
[[user]]
name = "a"
password_file = "a"
[security]
acls = true
[[acl]]
principal = "a"
host = "127.0.0.1"
allow = "read"
deny = "write"
topic = "a"
[probes]
enabled = true
[kafka]
num.partitions = 2
[[topic]]
name = "a"
retention.ms = 1000
[tiering]
endpoint = "http://127.0.0.1:9000"
bucket = "edge"
[[forward]]
brokers = "127.0.0.1:9093"
topics = "a"
filter = "a=b"
`

// withoutKey has the fields that no key sets directly, each with the reason.
var withoutKey = map[string]string{
	".Source":                    "the file's own path",
	".doubts":                    "warnings about how values were written",
	".Kafka":                     "parsed from kafkaText",
	".AdminTLS.CA":               "the admin port takes no client certificates",
	".Access.Declared":           "expanded from Specs",
	".Forwards.Auth.PasswordEnv": "a constant",
	".Forwards.Auth.ServerName":  "for the command line only",
	".Forwards.Auth.Prompt":      "for the command line only",
	".Forwards.Pattern.whole":    "compiled from the text",
}

// A field without a declared key would be missing from the printed configuration, and a reload would miss its change.
func TestAChangeToAnyFieldIsFound(t *testing.T) {
	before, err := Parse(everySection, Overrides{})
	if err != nil {
		t.Fatal(err)
	}
	after, _ := Parse(everySection, Overrides{})
	var walk func(path string, v reflect.Value)
	walk = func(path string, v reflect.Value) {
		if withoutKey[path] != "" {
			return
		}
		v = reflect.NewAt(v.Type(), v.Addr().UnsafePointer()).Elem() // An unexported field must be settable too.
		old := reflect.ValueOf(v.Interface())
		switch kind := v.Kind(); {
		case kind == reflect.Struct:
			for i := range v.NumField() {
				walk(path+"."+v.Type().Field(i).Name, v.Field(i))
			}
			return
		case path == ".Users.Credentials":
			v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		case slices.Contains([]reflect.Kind{reflect.Pointer, reflect.Slice, reflect.Map}, kind) && v.IsNil():
			t.Fatalf("everySection does not set %s", path)
		case kind == reflect.Pointer && v.Elem().Kind() == reflect.Struct:
			walk(path, v.Elem())
			return
		case kind == reflect.Slice && v.Index(0).Kind() == reflect.Struct:
			walk(path, v.Index(0))
			return
		case kind == reflect.String:
			v.SetString(v.String() + "x")
		case kind == reflect.Bool:
			v.SetBool(!v.Bool())
		case v.CanInt():
			v.SetInt(v.Int() + 1)
		default:
			v.SetZero()
		}
		if len(before.Changes(after)) == 0 {
			t.Errorf("a change to Config%s is not found; declare a key for it", path)
		}
		v.Set(old)
		if changed := before.Changes(after); len(changed) > 0 {
			t.Fatalf("with %s put back, %v differ", path, changed)
		}
	}
	walk("", reflect.ValueOf(after).Elem())
}

func TestChangesNamesTheKeys(t *testing.T) {
	before, err := Parse(everySection, Overrides{})
	if err != nil {
		t.Fatal(err)
	}
	after, err := Parse("site = 'a'\n"+everySection+"[[listener]]\naddress = ':1'\n[uplink]\nbandwidth = '1MB/s'",
		Overrides{})
	if err != nil {
		t.Fatal(err)
	}
	want := []string{"listener.address", "site", "uplink.bandwidth"}
	if !slices.Equal(before.Changes(after), want) || !slices.Equal(after.Changes(before), want) {
		t.Errorf("got %v and %v, want %v", before.Changes(after), after.Changes(before), want)
	}
}
