package config

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"maps"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"
	"unicode"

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

// A node is a value, a table or a list, with its place in the document.
type node struct {
	path  []string // keys, and positions in lists
	name  string   // the keys alone, joined by dots
	value any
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

var unquotedText = regexp.MustCompile(`^\s*([\w.-]+|"[\w.-]+")\s*=\s*([^\s"'\[{#][^"'#]*?)\s*(#.*)?$`)

var secretLine = regexp.MustCompile(`(?i)^[\w."-]*(password|secret|credentials|token|(secret|access)[_.-]?key)"?\s*[=:]|SCRAM-SHA-\d+:|:[^\s#]*@`)

// explain adds the fix to the syntax errors that people most often make.
func (d *document) explain(e toml.ParseError) problem {
	var raw string
	if n := e.Position.Line; n >= 1 && n <= len(d.lines) {
		raw = d.lines[n-1]
	}
	line := strings.TrimSpace(raw)
	message := strings.TrimSuffix(e.Message, ".")
	_, errAlone := decode(raw)
	switch match := unquotedText.FindStringSubmatch(line); {
	case strings.Contains(message, "UTF-8"):
		message += "; save the file as UTF-8"
	case strings.Contains(line, "\r"):
		message = "lines end in a bare carriage return; save the file with Unix or Windows line endings"
	case strings.ContainsFunc(raw, isOddSpace) && errAlone != nil:
		message = "there is a non-breaking or invisible space, as text copied from a web page has; type the line again"
	case strings.ContainsAny(line, "“”‘’") && errAlone != nil:
		message = `curly quotes are not TOML; use straight ones, "like these"`
	case secretLine.MatchString(line):
		message = "this line is not valid TOML, and may hold a secret, so it is not shown; text needs quotes"
	case match != nil && errAlone != nil:
		message = fmt.Sprintf("%s: text needs quotes; write %s = %q", match[1], match[1], match[2])
	case match != nil && strings.Contains(match[1], "."):
		message += "; if one Kafka name begins with another, put both in quotes"
	case line != "" && !strings.Contains(line, "=") && !strings.HasPrefix(line, "["):
		message = fmt.Sprintf("%.60q is not key = value, a [section] or a # comment", line)
	}
	return problem{e.Position.Line, errors.New(message)}
}

func isOddSpace(r rune) bool {
	return r > unicode.MaxASCII && (unicode.IsSpace(r) || unicode.Is(unicode.Cf, r))
}

// refuse records what is wrong with a node.
func (d *document) refuse(n node, err error) { d.report(n, fmt.Errorf("%s: %w", n.name, err)) }

// report is refuse for an error that already names the node.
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

func (n node) has(path []string) bool {
	return len(path) == 0 || slices.ContainsFunc(n.children(), func(child node) bool {
		return child.key() == path[0] && child.has(path[1:])
	})
}

func (n node) key() string { return n.path[len(n.path)-1] }

func (n node) isTable() bool {
	_, ok := n.value.(map[string]any)
	return ok
}

// children returns the entries of a table, or the items of a list.
func (n node) children() (children []node) {
	add := func(step, name string, value any) {
		children = append(children, node{append(slices.Clip(n.path), step), name, value})
	}
	switch v := n.value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(v)) {
			add(key, strings.TrimPrefix(n.name+"."+key, "."), v[key])
		}
	case []map[string]any:
		for i, item := range v {
			add(strconv.Itoa(i), n.name, item)
		}
	case []any:
		for i, item := range v {
			add(strconv.Itoa(i), n.name, item)
		}
	}
	return children
}

// tables yields those of a section that may be repeated, and refuses what is not one. The example is of a key in it.
func (d *document) tables(section node, example string) iter.Seq[node] {
	return func(yield func(node) bool) {
		tables := section.children()
		if section.isTable() || len(tables) == 0 { // [listener] for [[listener]] can mean only one thing
			tables = []node{section}
		}
		for _, table := range tables {
			if !table.isTable() {
				d.refuse(table, fmt.Errorf("this is a section; write [[%s]] on a line of its own, with %s below", section.name, example))
			} else if !yield(table) {
				return
			}
		}
	}
}

// leaves returns the values under a node, through any depth of dotted keys.
func (n node) leaves() (leaves []node) {
	if !n.isTable() || len(n.children()) == 0 {
		return []node{n}
	}
	for _, child := range n.children() {
		leaves = append(leaves, child.leaves()...)
	}
	return leaves
}

// text returns a string, number or boolean as text, so that quotes around it are optional.
func (n node) text() (string, error) {
	switch v := n.value.(type) {
	case string:
		return strings.TrimSpace(v), nil
	case int64, bool:
		return fmt.Sprint(v), nil
	case float64:
		// The point stays, or 1.000 would pass for the whole number 1.
		text := strconv.FormatFloat(v, 'f', -1, 64)
		if !strings.Contains(text, ".") {
			text += ".0"
		}
		return text, nil
	}
	return "", errors.New("this takes one string, number or boolean")
}
