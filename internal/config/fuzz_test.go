package config

import (
	"os"
	"testing"
)

// FuzzDocument stops short of Parse, which would open the files that the text names.
func FuzzDocument(f *testing.F) {
	example, err := os.ReadFile("../../broker.toml")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(string(example))
	f.Add("a.b = 1\n[[c]]\nd = [{e = 'f'}]\n[c.g]\n\"h.i\" = 1979-05-27\n")
	f.Fuzz(func(t *testing.T, text string) {
		if doc, err := parseDocument("broker.toml", text); (doc == nil) == (err == nil) {
			t.Fatalf("got %v and the error %v", doc, err)
		}
	})
}
