package config

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// unlimited stands for no cap on a size or a rate.
const unlimited = "unlimited"

// A key declares how one key of a table is read into an S, and printed from it.
type key[S any] struct {
	name  string
	flags keyFlags
	read  func(*document, node, *S)
	print func(*S) any
}

type keyFlags int

const (
	isList    keyFlags = 1 << iota // The key takes a list, or one text with commas.
	isPath                         // A relative path starts from the directory of the configuration.
	printZero                      // The key is printed even if its value is zero or empty.
)

// formattedKey declares a key whose text is parsed into a field, and whose printed value is what format returns.
func formattedKey[S, T, P any](
	name string, parse func(string) (T, error), format func(T) P, field func(*S) *T, flags ...keyFlags,
) key[S] {
	k := key[S]{name: name, print: func(s *S) any { return format(*field(s)) }}
	for _, flag := range flags {
		k.flags |= flag
	}
	k.read = func(d *document, n node, s *S) {
		text, err := n.text()
		if k.flags&isList != 0 {
			text, err = n.commaList()
		}
		if err == nil {
			*field(s), err = parse(text)
		}
		if err != nil {
			d.refuse(n, err)
		} else if k.flags&isPath != 0 {
			d.resolvePath(n, any(field(s)).(*string))
		}
	}
	return k
}

// plainKey declares a key whose field is printed as it is.
func plainKey[S, T any](name string, parse func(string) (T, error), field func(*S) *T, flags ...keyFlags) key[S] {
	return formattedKey(name, parse, func(value T) T { return value }, field, flags...)
}

// fileKey declares a key that names a file.
func fileKey[S any](name string, field func(*S) *string) key[S] {
	return plainKey(name, parseFile, field, isPath)
}

func parseSwitch(text string) (bool, error) {
	on, err := strconv.ParseBool(text)
	if err != nil {
		return false, fmt.Errorf("%q is not true or false", text)
	}
	return on, nil
}

func parseOptionalSwitch(text string) (*bool, error) {
	on, err := parseSwitch(text)
	return &on, err
}

// oneOf reads a keyword. The first is the one to suggest if no other is close.
func oneOf(choices ...string) func(string) (string, error) {
	return func(text string) (string, error) {
		if word := strings.ToLower(text); slices.Contains(choices, word) {
			return word, nil
		}
		return "", fmt.Errorf("%q is not one of %s; try %q",
			text, inWords(choices), cmp.Or(closest(text, choices), choices[0]))
	}
}

func parseList[T any](text string, parse func(string) (T, error)) (items []T, err error) {
	if text == "" {
		return nil, nil
	}
	for field := range strings.SplitSeq(text, ",") {
		item, err := parse(strings.TrimSpace(field))
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return items, nil
}
