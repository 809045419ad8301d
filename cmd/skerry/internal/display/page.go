package display

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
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
	var encoded, safe bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	for _, r := range encoded.String() {
		if r != '\n' && steersTerminal(r) {
			fmt.Fprintf(&safe, `\u%04x`, r)
		} else {
			safe.WriteRune(r)
		}
	}
	_, err := safe.WriteTo(w)
	return err
}
