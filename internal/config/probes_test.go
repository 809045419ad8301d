package config_test

import (
	"strings"
	"testing"

	"skerry/internal/config"
)

func TestProbesSwitchSurvivesWriting(t *testing.T) {
	c, err := config.Parse("[probes]\nenabled = false\n", config.Overrides{})
	if err != nil {
		t.Fatal(err)
	}
	var text strings.Builder
	if err := c.WriteTOML(&text); err != nil {
		t.Fatal(err)
	}
	if c, err = config.Parse(text.String(), config.Overrides{}); err != nil || c.Probes == nil || *c.Probes {
		t.Errorf("the probes are not off (%v) after:\n%s", err, &text)
	}
}
