package config

import (
	"errors"
	"io/fs"
	"strings"
	"testing"
)

func TestLoginMistakesAreRefusedWithoutShowingSecrets(t *testing.T) {
	for text, want := range map[string]string{
		"[[listener]]\nsasl = ['GSSAPI']":                        `:2: listener.sasl: "GSSAPI" is not PLAIN`,
		"[[listener]]\nsasl = []":                                "listener.sasl: it is empty",
		"[[listener]]\ntls_cert = ''":                            "listener.tls_cert: it is empty",
		"[[listener]]\ntls_client_ca = 'ca.pem'":                 "tls_cert is missing",
		"[[listener]]\ntls.cert = 'a.pem'":                       "did you mean tls_cert?",
		"[[listener]]\ntls_key = '-----BEGIN $hunter2'":          "not what the file holds",
		"[[listener]]\ntls_cert = '-----BEGIN hunter2'":          "not what the file holds",
		"[tiering]\ncredentials_file = '''[default]\nhunter2'''": "not what the file holds",
		"[tiering]\naws_secret_access_key = hunter2":             ":2: this line is not valid TOML",
		"[tiering]\nendpoint = https://id:hunter2@s3.example":    ":2: this line is not valid TOML",
		"AWS_SESSION_TOKEN=hunter2":                              ":1: this line is not valid TOML",
		"[[forward]]\nbrokers = 'sasl://a:hunter2@b:9092'":       "do not belong in an address",
		"[admin]\ntls_key = 'a.key'":                             "tls_cert is missing",
		"[admin]\naddress = ':9644'":                             "needs a login",
		"[admin]\naddress = 'box.example:9644'":                  "needs a login",
		"[[user]]\nname = 'a'":                                   "either password_file, or credentials",
		"[[user]]\npassword_file = 'a'":                          "name is missing",
		"[[user]]\nname = 'a'\npassword = 'hunter2'": ":3: user.password: " +
			"a password does not belong in this file",
		"[[user]]\nname = 'a'\npassword = hunter2":                   ":3: this line is not valid TOML",
		"[[user]]\nname = 'a'\npassword: hunter2":                    ":3: this line is not valid TOML",
		"[[user]]\nname = 'a'\ncredentials = ['hunter2']":            "this is not a salted credential",
		strings.Repeat("[[user]]\nname='a'\npassword_file='a'\n", 2): `:4: user: "a" is declared twice`,
		"user = 'a'":        "this is a section",
		"'user.name' = 'a'": "this belongs under [[user]]",
	} {
		_, err := Parse(text, Overrides{})
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter") {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestEveryNamedSecretIsChecked(t *testing.T) {
	const forward, tiering = "[[forward]]\nbrokers = 'a:1'\ntopics = 'a'\nuser = 'a'\n",
		"[tiering]\nendpoint = 'http://a'\nbucket = 'edge'\n"
	if err := mustParse(t, forward+tiering, Overrides{}).CheckSecrets(); err != nil {
		t.Errorf("secrets that come from the service's environment: %v", err)
	}
	for _, key := range []string{
		"[[listener]]\ntls_cert", "[admin]\ntls_cert", "[[user]]\nname = 'a'\npassword_file",
		forward + "password_file", forward + "tls_ca", forward + "tls_cert", tiering + "credentials_file",
		tiering + "tls_ca",
	} {
		if err := mustParse(t, key+" = 'absent'", Overrides{}).CheckSecrets(); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%q: got %v, want the missing file", key, err)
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
