package display

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestText(t *testing.T) {
	for in, want := range map[string]string{
		`plain "text" \ é 海 👩‍🔬`: `plain "text" \ é 海 👩‍🔬`,
		"\x1b[2Jgone":            `\x1b[2Jgone`,
		"a\tb\r\nc\x00\x7f":      `a\tb\r\nc\x00\x7f`,
		"\u009b31m":              `\u009b31m`,
		"\u202egnp.exe\u2028":    `\u202egnp.exe\u2028`,
		"\xff\x9b\ufffd":         `\xff\x9b` + "\ufffd",
	} {
		if got := Text(in); got != want {
			t.Errorf("Text(%q) = %q, want %q", in, got, want)
		}
	}
}

func TestTableKeepsItsShape(t *testing.T) {
	var out strings.Builder
	err := Result(&out, false, nil, func(p *Page) {
		p.Row("GROUP", "LAG", "HOST")
		p.Row("a\tb\nc", new(int64(12)), "")
		p.Row("d", (*int64)(nil), "h")
	})
	want := "GROUP    LAG  HOST\n" +
		`a\tb\nc  12   -` + "\n" +
		"d        -    h\n"
	if err != nil || out.String() != want {
		t.Errorf("got %v and\n%s\nwant\n%s", err, &out, want)
	}
}

func TestJSONIsExactAndInert(t *testing.T) {
	const name = "<é>\x1b\x7f\u009b\u202e\n"
	var out strings.Builder
	if err := JSON(&out, name); err != nil {
		t.Fatal(err)
	}
	if want := `"<é>\u001b\u007f\u009b\u202e\n"` + "\n"; out.String() != want {
		t.Errorf("got %q, want %q", &out, want)
	}
	var back string
	if err := json.Unmarshal([]byte(out.String()), &back); err != nil || back != name {
		t.Errorf("read back %q, %v", back, err)
	}
}

func TestWord(t *testing.T) {
	for in, want := range map[string]string{
		"billing.v2-a": "billing.v2-a", "a b": "G", "$(id)": "G", "-x": "G", "": "G",
	} {
		if got := Word(in, "G"); got != want {
			t.Errorf("Word(%q) = %q, want %q", in, got, want)
		}
	}
}
