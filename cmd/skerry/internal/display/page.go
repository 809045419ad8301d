package display

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"unicode/utf8"
)

// A Page is a command's answer for people: lines of text, and tables.
type Page struct {
	columns *tabwriter.Writer
}

// Result prints value as JSON, or else the page that describe fills.
func Result(w io.Writer, asJSON bool, value any, describe func(*Page)) error {
	if asJSON {
		return JSON(w, value)
	}
	p := Page{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)}
	describe(&p)
	return p.columns.Flush()
}

// Line adds a line of text, which also ends any table above it.
func (p *Page) Line(format string, args ...any) {
	fmt.Fprintln(p.columns, Text(fmt.Sprintf(format, args...)))
}

// Row adds a row to a table. An empty cell shows as "-", so that columns can be counted.
func (p *Page) Row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		if n, optional := cell.(*int64); optional {
			cell = ""
			if n != nil {
				cell = *n
			}
		}
		if texts[i] = Text(fmt.Sprint(cell)); texts[i] == "" {
			texts[i] = "-"
		}
	}
	fmt.Fprintln(p.columns, strings.Join(texts, "\t"))
}

// JSON prints value on one line. It also escapes the control characters that
// JSON allows to stand bare.
func JSON(w io.Writer, value any) error {
	encoder := json.NewEncoder(jsonEscaper{w})
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// jsonEscaper relies on an encoder writing each value whole.
type jsonEscaper struct{ io.Writer }

func (e jsonEscaper) Write(encoded []byte) (int, error) {
	var escaped []byte
	copied := 0
	for i, r := range string(encoded) {
		if r > '~' && isTerminalControl(r) {
			escaped = fmt.Appendf(append(escaped, encoded[copied:i]...), `\u%04x`, r)
			copied = i + utf8.RuneLen(r)
		}
	}
	if escaped == nil {
		return e.Writer.Write(encoded)
	}
	_, err := e.Writer.Write(append(escaped, encoded[copied:]...))
	return len(encoded), err
}
