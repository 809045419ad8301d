package main

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"skerry/cmd/skerry/internal/display"
)

// The Makefile sets these through the linker.
var (
	version = "devel"
	commit  string
)

type build struct {
	Version  string `json:"version"`
	Commit   string `json:"commit,omitempty"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func buildInfo() build {
	return build{version, commit, runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
}

func (b build) details() string {
	if b.Commit == "" {
		return fmt.Sprintf("%s (%s, %s)", b.Version, b.Go, b.Platform)
	}
	return fmt.Sprintf("%s (commit %s, %s, %s)", b.Version, b.Commit, b.Go, b.Platform)
}

func versionCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  argCount(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return display.Result(cmd.OutOrStdout(), asJSON, buildInfo(), func(p *display.Page) {
				p.Line("skerry version %s", buildInfo().details())
			})
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}
