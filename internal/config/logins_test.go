package config

import (
	"strings"
	"testing"
)

func TestLoginMistakesAreRefusedWithoutShowingSecrets(t *testing.T) {
	for text, want := range map[string]string{
		"[[listener]]\nsasl = ['GSSAPI']":                            `:2: listener.sasl: "GSSAPI" is not PLAIN`,
		"[[listener]]\nsasl = []":                                    "listener.sasl: it is empty",
		"[[listener]]\ntls_cert = ''":                                "listener.tls_cert: it is empty",
		"[[listener]]\ntls_client_ca = 'ca.pem'":                     "tls_cert is missing",
		"[[listener]]\ntls.cert = 'a.pem'":                           "did you mean tls_cert?",
		"[[listener]]\ntls_key = '-----BEGIN $hunter2'":              "not the key itself",
		"[admin]\ntls_key = 'a.key'":                                 "tls_cert is missing",
		"[admin]\naddress = ':9644'":                                 "needs a login",
		"[admin]\naddress = 'box.example:9644'":                      "needs a login",
		"[[user]]\nname = 'a'":                                       "either password_file, or credentials",
		"[[user]]\npassword_file = 'a'":                              "name is missing",
		"[[user]]\nname = 'a'\npassword = 'hunter2'":                 ":3: user.password: a password does not belong in this file",
		"[[user]]\nname = 'a'\npassword = hunter2":                   ":3: this line is not valid TOML",
		"[[user]]\nname = 'a'\npassword: hunter2":                    ":3: this line is not valid TOML",
		"[[user]]\nname = 'a'\ncredentials = ['hunter2']":            "this is not a salted credential",
		strings.Repeat("[[user]]\nname='a'\npassword_file='a'\n", 2): `:4: user: "a" is declared twice`,
		"user = 'a'":        "this is a section",
		"'user.name' = 'a'": "this belongs under [[user]]",
	} {
		if _, err := Parse(text, Overrides{}); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter") {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestListenersWarnOfWhatTheNetworkCouldDo(t *testing.T) {
	for keys, want := range map[string]string{
		"":                                     "without authentication",
		"tls_cert = 'a'":                       "without authentication",
		"tls_cert = 'a'\ntls_client_ca = 'b'":  "",
		"sasl = ['SCRAM-SHA-256']":             "",
		"sasl = ['SCRAM-SHA-256', 'PLAIN']":    "without TLS",
		"sasl = ['PLAIN']\ntls_cert = 'a.pem'": "",
	} {
		c, err := Parse("[[listener]]\n"+keys, Overrides{})
		if err != nil {
			t.Fatal(err)
		}
		if got := c.Listeners[0].Exposure(); !strings.Contains(got, want) || (got == "") != (want == "") {
			t.Errorf("%q: got %q, want %q", keys, got, want)
		}
	}
}
