package config

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sort"
	"strconv"
	"strings"

	"github.com/BurntSushi/toml"
)

// problemsMax bounds the report on a file that is not a broker's configuration at all.
const problemsMax = 20

// A document is a TOML file, and the problems found in it so far.
type document struct {
	path     string
	lines    []string
	root     node
	problems []problem
}

type problem struct {
	line int // 0 if no one line is at fault
	err  error
}

func parseDocument(path, text string) (*document, error) {
	d := &document{path: path, lines: slices.Collect(strings.Lines(text))}
	var err error
	d.root, err = decode(text)
	if syntax, ok := errors.AsType[toml.ParseError](err); ok {
		d.problems = []problem{d.explain(syntax)}
		return nil, d.err()
	}
	return d, err
}

func decode(text string) (node, error) {
	var table map[string]any
	_, err := toml.Decode(text, &table)
	return node{value: table}, err
}

// refuse records what is wrong with a node.
func (d *document) refuse(n node, err error) { d.report(n, fmt.Errorf("%s: %w", n.name, err)) }

// report records a problem whose message already names the node.
func (d *document) report(n node, err error) {
	if len(d.problems) < problemsMax {
		d.problems = append(d.problems, problem{d.lineOf(n), err})
	}
}

// err returns the problems in the order of the file, one on each line.
func (d *document) err() error {
	slices.SortStableFunc(d.problems, func(a, b problem) int { return cmp.Compare(a.line, b.line) })
	var errs []error
	for _, p := range d.problems {
		place := cmp.Or(d.path, "configuration")
		if p.line > 0 {
			place += ":" + strconv.Itoa(p.line)
		}
		errs = append(errs, fmt.Errorf("%s: %w", place, p.err))
	}
	return errors.Join(errs...)
}

// lineOf returns the line on which a node starts. The parser does not give
// positions, so this searches for the shortest start of the file that has it.
func (d *document) lineOf(n node) int {
	if len(n.path) == 0 {
		return 0
	}
	return 1 + sort.Search(len(d.lines), func(last int) bool {
		for ; last < len(d.lines); last++ { // on to the end of a value of several lines
			if root, err := decode(strings.Join(d.lines[:last+1], "")); err == nil {
				return root.has(n.path)
			}
		}
		return true
	})
}

// tables yields the tables of a section, and refuses any value that is not a table. The message shows the example key.
func (d *document) tables(section node, example string) iter.Seq[node] {
	return func(yield func(node) bool) {
		tables := section.children()
		if section.isTable() || len(tables) == 0 { // [listener] for [[listener]] can mean only one thing
			tables = []node{section}
		}
		for _, table := range tables {
			if !table.isTable() {
				d.refuse(table, fmt.Errorf("this is a section; write [[%s]] on a line of its own, with %s below",
					section.name, example))
			} else if !yield(table) {
				return
			}
		}
	}
}
