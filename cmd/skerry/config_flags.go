package main

import (
	"cmp"

	"github.com/spf13/cobra"

	"skerry/cmd/skerry/internal/display"
	"skerry/cmd/skerry/internal/service"
	"skerry/internal/config"
)

const configUsage = "the configuration `file` (default ./broker.toml, then " + config.SystemFile + ")"

// configFlags are the flags of the commands that run on the broker's box.
type configFlags struct {
	file      string
	overrides config.Overrides
}

func (f *configFlags) addPathsTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVarP(&f.file, "config", "c", "", configUsage)
	flags.StringVar(&f.overrides.DataDir, "data-dir", "", "the `directory` for the data, in place of data_dir")
}

func (f *configFlags) addTo(cmd *cobra.Command) {
	f.addPathsTo(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.overrides.Listen, "listen", "",
		"the `host:port` for Kafka clients, in place of the first listener's")
	flags.StringVar(&f.overrides.Admin, "admin", "", "the `host:port` for HTTP, or off, in place of the admin address")
}

func (f *configFlags) path() string { return cmp.Or(f.file, config.Find()) }

func (f *configFlags) load() (*config.Config, error) { return config.Load(f.path(), f.overrides) }

// becomeOwner keeps root from leaving files in the data directory that the broker could not open.
func becomeOwner(cmd *cobra.Command, c *config.Config) error {
	owner := service.OwnerOf(c.DataDir)
	if owner == nil {
		return nil
	}
	cmd.PrintErrln(display.Text("Running as the user " + owner.Name + ", who owns " + c.DataDir + "."))
	return owner.Become()
}
