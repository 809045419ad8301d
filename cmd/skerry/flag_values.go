package main

import (
	"errors"
	"strings"
	"time"

	"skerry/internal/base/units"
)

// timeoutValue is a flag that takes a duration as people type it.
type timeoutValue time.Duration

func (t *timeoutValue) String() string { return time.Duration(*t).String() }
func (t *timeoutValue) Type() string   { return "duration" }

func (t *timeoutValue) Set(text string) error {
	d, err := units.ParseDuration(text)
	if err == nil && (d < time.Second || d > 15*time.Minute) {
		return errors.New("it must be from 1s to 15m")
	}
	*t = timeoutValue(d)
	return err
}

// separatorValue is a flag that takes \t for the tab that is hard to type in a shell.
type separatorValue string

func (s *separatorValue) String() string { return string(*s) }
func (s *separatorValue) Type() string   { return "text" }

func (s *separatorValue) Set(text string) error {
	if text == "" {
		return errors.New("it cannot be empty")
	}
	*s = separatorValue(strings.ReplaceAll(text, `\t`, "\t"))
	return nil
}
