package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"skerry/cmd/skerry/internal/display"
	"skerry/cmd/skerry/internal/service"
	"skerry/cmd/skerry/internal/systemd"
	"skerry/internal/broker/restore"
	"skerry/internal/config"
	"skerry/internal/health"
)

func restoreCommand() *cobra.Command {
	var (
		flags        configFlags
		site         string
		list, asJSON bool
		how          restore.Options
	)
	cmd := &cobra.Command{
		Use:   "restore",
		Short: "Rebuild a lost box from its bucket",
		Long: `Fill an empty data directory from the bucket in [tiering], for "skerry serve" to go on from.

Topics, settings, group offsets, producer state, users and ACLs come back as of the
last upload. The broker can serve every record at once, and downloads them in the
background. The box that had the site is fenced: if it still runs, it can upload no
more. So this refuses while that box has uploaded within two upload intervals.

The bucket's keys may also be in a skerry.env beside the configuration, as the
service has them. Run as root, this becomes the owner of the data directory.`,
		Example: `  skerry restore --config broker.toml --list
  skerry restore --config broker.toml --site north-7 --dry-run
  skerry restore --config broker.toml --site north-7`,
		Args:              argCount(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := exclusive(cmd, "list", "dry-run", "force"); err != nil {
				return err
			}
			c, err := flags.load()
			if err == nil && c.Source != "" {
				err = service.LoadEnvironment(c.Source)
			}
			if err != nil {
				return err
			}
			origin := config.Origin{File: c.Source, Overrides: config.Overrides{DataDir: c.DataDir}, Site: site}
			if list {
				return listSites(cmd, origin, asJSON)
			}
			how.Progress = func(stage string) { cmd.PrintErrln(stage) }
			if how.DryRun {
				return rehearse(cmd, origin, how, asJSON)
			}
			if c.Source == config.SystemFile && flags.overrides.DataDir == "" {
				if err := service.MakeDataDir(c.DataDir); err != nil {
					return err
				}
			}
			return restoreSite(cmd, c, origin, how, asJSON)
		},
	}
	flags.addPathsTo(cmd)
	cmd.Flags().StringVar(&site, "site", "",
		"the `name` of the site to restore (default the configured one, or the bucket's only one)")
	cmd.Flags().BoolVar(&list, "list", false, "show the sites in the bucket, and change nothing")
	cmd.Flags().BoolVar(&how.DryRun, "dry-run", false, "restore into a temporary directory as a test, and fence no box")
	cmd.Flags().BoolVar(&how.Force, "force", false, "restore even if the site's box seems to be alive")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func restoreSite(cmd *cobra.Command, c *config.Config, origin config.Origin, how restore.Options, asJSON bool) error {
	owner := service.OwnerOf(c.DataDir)
	if err := becomeOwner(cmd, c); err != nil {
		return err
	}
	// Files that were copied from another box have often lost their group.
	if owner != nil && c.Source == config.SystemFile {
		if err := checkFilesAs(owner, c); err != nil {
			cmd.PrintErrln("Fix this before you start the service:")
			for line := range strings.SplitSeq(err.Error(), "\n") {
				cmd.PrintErrln(" ", display.Text(line))
			}
		}
	}
	restored, err := restore.Run(cmd.Context(), origin, how)
	if err != nil {
		return err
	}
	return display.Result(cmd.OutOrStdout(), asJSON, restored, func(p *display.Page) {
		describeRestored(p, restored)
		if systemd.Manages(origin.File) {
			p.Line("Start the broker with `systemctl start skerry`.")
		} else {
			p.Line("Start the broker with `skerry serve`.")
		}
	})
}

func rehearse(cmd *cobra.Command, origin config.Origin, how restore.Options, asJSON bool) error {
	restored, err := restore.Run(cmd.Context(), origin, how)
	if err != nil {
		return err
	}
	err = display.Result(cmd.OutOrStdout(), asJSON, restored, func(p *display.Page) {
		describeRestored(p, restored)
		p.Line("This was a dry run: nothing was kept, and no box was fenced.")
		if restored.Alive {
			p.Line("The site's box seems to be alive, so a real restore would need --force.")
		}
		if len(restored.Gaps) > 0 {
			p.Line("The bucket has lost these records, so a restore would not bring them back.")
			listUnproven(p, restored.Gaps)
		}
	})
	if err == nil && len(restored.Gaps) > 0 {
		return errUnproven
	}
	return err
}

func listSites(cmd *cobra.Command, origin config.Origin, asJSON bool) error {
	sites, err := restore.Sites(cmd.Context(), origin)
	if err != nil {
		return err
	}
	return display.Result(cmd.OutOrStdout(), asJSON, sites, func(p *display.Page) {
		if len(sites) == 0 {
			p.Line("The bucket holds no site under the configured prefix.")
			return
		}
		p.Row("SITE", "CLUSTER ID", "PREFIX", "DATA UP TO")
		for _, s := range sites {
			switch {
			case s.Problem != "":
				p.Row(s.Name, s.ClusterID, s.Prefix, s.Problem)
			case s.Reaches.IsZero():
				p.Row(s.Name, s.ClusterID, s.Prefix, "the first upload is not complete")
			default:
				p.Row(s.Name, s.ClusterID, s.Prefix, timeAndAge(s.Reaches))
			}
		}
	})
}

func describeRestored(p *display.Page, r *restore.Result) {
	restored, is, aborted := "Restored", "is", "Aborted"
	if r.DryRun {
		restored, is, aborted = "Would restore", "would be", "Would abort"
	}
	p.Line("%s the site %s into %s: %s, %s, and %s of records, which the broker serves from the bucket.",
		restored, r.Site, r.DataDir, display.Count(r.Topics, "topic"), display.Count(r.Partitions, "partition"),
		health.Bytes(r.HistoryBytes))
	p.Line("The data reaches up to %s. Whatever the old box accepted after that %s lost.", timeAndAge(r.Reaches), is)
	if r.UnpublishedBytes > 0 {
		p.Line("The bucket has %s more that no manifest names: "+
			"an upload was under way, or its manifest has been deleted.",
			health.Bytes(r.UnpublishedBytes))
	}
	if r.AbortedTransactions > 0 {
		p.Line("%s %s.", aborted, display.Count(r.AbortedTransactions, "open transaction"))
	}
	if len(r.UntieredTopics) > 0 {
		p.Line("These topics have their uploads off, so they hold only what the bucket had of them, if anything: %s.",
			strings.Join(r.UntieredTopics, ", "))
	}
	if len(r.Reconstructed) > 0 {
		p.Line("The bucket lacked the state of these partitions, so it was worked out from their records. " +
			"Records that had been deleted may be back, and a producer's retry may be stored twice.")
	}
	for _, l := range r.Reconstructed {
		p.Line("  %s", l.String())
	}
}

func timeAndAge(t time.Time) string {
	return fmt.Sprintf("%s (%s)", t.UTC().Format(time.RFC3339), humanize.Time(t))
}
