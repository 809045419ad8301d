package sasl

import (
	"bytes"
	"strings"
	"testing"
)

// FuzzExchange checks that only the password logs in. SCRAM's nonce is random, so no input can prove it.
func FuzzExchange(f *testing.F) {
	f.Add(true, "\x00user\x00pencil", "")
	f.Add(true, "root\x00user\x00pen", "")
	f.Add(false, "n,,n=user,r=mine", prove("pen", "", "AGREED"))
	f.Add(false, "y,a=user,n=user,r=mine,x=y", prove("pen", "", "mineAGREED"))
	cheap, _ := Derive(SCRAM256, "pencil", pencil.Salt, 1)
	f.Fuzz(func(t *testing.T, plain bool, first, final string) {
		e := NewVerifier(func(user string, _ Mechanism) (Credential, bool) { return cheap, user == "user" }).
			Begin(SCRAM256, "host")
		if plain {
			e.mechanism = Plain
		}
		answer, err := e.Step(t.Context(), first)
		if err == nil && !e.Done {
			agreed, _, _ := strings.Cut(strings.TrimPrefix(answer, "r="), ",")
			_, _ = e.Step(t.Context(), strings.Replace(final, "AGREED", agreed, 1))
		}
		if want := plain && strings.TrimPrefix(first, "user") == "\x00user\x00pencil"; e.Done != want {
			t.Fatalf("logged in: %v", e.Done)
		}
	})
}

func FuzzCredential(f *testing.F) {
	text, _ := pencil.MarshalText()
	f.Add(text)
	f.Fuzz(func(t *testing.T, text []byte) {
		var first, second Credential
		if first.UnmarshalText(text) != nil {
			return
		}
		text, _ = first.MarshalText()
		err := second.UnmarshalText(text)
		if err != nil || !bytes.Equal(first.storedKey, second.storedKey) || !bytes.Equal(first.Salt, second.Salt) {
			t.Fatalf("%s is read back as another credential (error: %v)", text, err)
		}
	})
}
