package server

import (
	"log/slog"

	"skerry/internal/broker/exposure"
	"skerry/internal/config"
)

// Options say which configuration a broker has, and how it shares the process.
// The zero value is the default configuration. No file is looked for.
type Options struct {
	// ConfigFile is the path of a broker.toml, and Config is the text of one. Give at most one.
	ConfigFile, Config string

	// DataDir, unless empty, replaces the configuration's data_dir.
	DataDir string
	// Listen, unless empty, replaces the first listener's address. Port 0 picks a free port.
	Listen string
	// Admin, unless empty, replaces the admin port's address, or is "off".
	Admin string
	// Site names the box in its fleet. It is an error if the configuration has another name.
	Site string
	// ReadOnly serves what the site has put in the bucket, and takes no records.
	ReadOnly bool
	// IgnoreSiteACLs lets a read-only broker with no ACLs of its own serve the network, though the site has them on.
	IgnoreSiteACLs bool

	// Logger is nil to log nothing.
	Logger *slog.Logger
	// OwnProcess says that the broker is all that the process does. It then limits the Go runtime
	// to memory_limit, loads the eBPF probes, and gives up the capabilities that they needed.
	OwnProcess bool
	// Version is what the broker gives as its release, in its status and metrics.
	Version string
}

func (o Options) origin() config.Origin {
	return config.Origin{
		File: o.ConfigFile, Text: o.Config, Site: o.Site, ReadOnly: o.ReadOnly,
		Overrides: config.Overrides{DataDir: o.DataDir, Listen: o.Listen, Admin: o.Admin},
	}
}

// exposedListeners returns the listeners that must not serve until the site's ACLs are known to be off.
func (o Options) exposedListeners(cfg *config.Config) []string {
	if !o.ReadOnly || o.IgnoreSiteACLs {
		return nil
	}
	return exposure.Listeners(cfg)
}
