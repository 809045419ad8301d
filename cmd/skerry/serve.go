package main

import (
	"fmt"
	"log/slog"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"skerry/cmd/skerry/internal/logqueue"
	"skerry/cmd/skerry/internal/service"
	"skerry/internal/config"
	"skerry/server"
)

// logFlushLimit is how long an exit waits for the last lines of the log to be read.
const logFlushLimit = 5 * time.Second

func serveCommand() *cobra.Command {
	var (
		flags    configFlags
		logLevel string
		role     roleFlags
	)
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the broker",
		Long: `Run the broker until SIGTERM or SIGINT. It logs to standard error.

SIGHUP makes it read the configuration again, and keep the old one if that is bad.
If storage fails, it exits with status 1, for the service manager to start it again.`,
		Args:              argCount(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var level slog.Level
			if err := level.UnmarshalText([]byte(logLevel)); err != nil {
				return fmt.Errorf("--log-level: %q is not one of debug, info, warn and error", logLevel)
			}
			c, err := flags.load()
			if err == nil {
				err = refuseOthersData(c)
			}
			if err != nil {
				return err
			}
			// The broker outlives whatever was reading its log.
			signal.Ignore(syscall.SIGPIPE)
			stderr := logqueue.New(cmd.ErrOrStderr())
			defer stderr.Close(logFlushLimit)
			log := slog.New(slog.NewTextHandler(stderr, &slog.HandlerOptions{Level: level}))
			log.Info("starting", "version", version, "commit", commit)
			if service.SandboxForbidsWrite(c.DataDir) {
				log.Error("the service may not write to data_dir; "+
					"name it in ReadWritePaths, with `systemctl edit skerry`", "data_dir", c.DataDir)
			}
			options := role.options(&flags)
			options.Logger, options.OwnProcess, options.Version = log, true, version
			err = supervise(cmd.Context(), options)
			if err != nil {
				printError(stderr, service.ExplainHidden(err)) // a direct write could keep the process from exiting
				return exitStatusError(1)
			}
			return nil
		},
	}
	flags.addTo(cmd)
	role.addTo(cmd)
	cmd.Flags().StringVar(&logLevel, "log-level", "info", "the lowest `level` to log: debug, info, warn or error")
	completeFlag(cmd, "log-level", oneOf("debug", "info", "warn", "error"))
	return cmd
}

// roleFlags say which site a broker is, or mirrors.
type roleFlags struct {
	site                     string
	readOnly, ignoreSiteACLs bool
}

func (r *roleFlags) addTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.BoolVar(&r.readOnly, "read-only", false, "serve what a site has put in the bucket, and never write to it")
	flags.BoolVar(&r.ignoreSiteACLs, "ignore-site-acls", false,
		"with --read-only, let the network read everything, even if the site has ACLs on")
	flags.StringVar(&r.site, "site", "", "the site's `name`, if the configuration has none")
}

func (r *roleFlags) origin(flags *configFlags) config.Origin {
	return config.Origin{File: flags.path(), Overrides: flags.overrides, Site: r.site, ReadOnly: r.readOnly}
}

func (r *roleFlags) options(flags *configFlags) server.Options {
	o := flags.overrides
	return server.Options{
		ConfigFile: flags.path(), DataDir: o.DataDir, Listen: o.Listen, Admin: o.Admin,
		Site: r.site, ReadOnly: r.readOnly, IgnoreSiteACLs: r.ignoreSiteACLs,
	}
}

// refuseOthersData keeps `sudo skerry serve` from leaving files that the service could not open. It checks the owner of
// the directory's contents, since root in a container is often given another user's empty directory.
func refuseOthersData(c *config.Config) error {
	if owner := service.OwnerOf(filepath.Join(c.DataDir, "skerry.json")); owner != nil {
		return fmt.Errorf("the data in %s belongs to the user %s, who could not open what root adds; "+
			"run this as that user, start the service with `systemctl start skerry`, or pass --data-dir",
			c.DataDir, owner.Name)
	}
	return nil
}
