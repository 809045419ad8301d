package main

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"skerry/cmd/skerry/internal/client"
	"skerry/cmd/skerry/internal/display"
	"skerry/internal/base/units"
	"skerry/internal/health"
)

func fleetCommand() *cobra.Command {
	var (
		r       remote
		silence string
	)
	cmd := &cobra.Command{
		Use:   "fleet --brokers HOST:PORT[,...]",
		Short: "List the sites that report to a cluster, the worst first",
		Long: `List the sites that report to a cluster, the worst first.

A site reports once a minute if its [[forward]] section has report_status = true.
With --json, each site has its whole report and the evidence for its findings.`,
		Example: "  skerry fleet --brokers kafka-1.example:9093,kafka-2.example:9093 --tls --user ops",
		Args:    argCount(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := exclusive(cmd, "broker", "brokers"); err != nil {
				return err
			}
			silentAfter, err := units.ParseDuration(silence)
			if err != nil {
				return fmt.Errorf("--silent-after: %w", err)
			}
			return r.stream(cmd, func(ctx context.Context, c *client.Client) error {
				now := time.Now()
				sites, err := c.Sites(ctx, now, silentAfter)
				if err != nil {
					return err
				}
				return r.print(cmd, sites, func(p *display.Page) { showSites(p, sites, now) })
			})
		},
	}
	r.addTo(cmd, "print JSON")
	cmd.Flags().StringVar(&r.target.Broker, "brokers", "",
		"the upstream cluster's brokers, as `host:port`,...; another name for --broker")
	cmd.Flags().StringVar(&silence, "silent-after", "3m", "mark a site that has not reported for this `duration`")
	completeFlag(cmd, "brokers", cobra.NoFileCompletions)
	completeFlag(cmd, "silent-after", cobra.NoFileCompletions)
	return cmd
}

func showSites(p *display.Page, sites []health.Site, now time.Time) {
	p.Row("SITE", "STATE", "HEARD", "RELEASE", "DISK FREE", "BACKLOG", "BUCKET PROVEN", "UPSTREAM PROVEN",
		"WORST FINDING")
	for _, s := range sites {
		var release, free, backlog, bucket, upstream, worst string
		if r := s.Report; r != nil {
			release = r.Broker.Release
			bucket, upstream = proofAges(r, s.Heard.Sub(r.Time), now)
			if r.Disk.Space != nil {
				free = health.Bytes(r.Disk.Space.FreeBytes)
			}
			if len(r.Findings) > 0 {
				worst = r.Findings[0].What
			}
			if len(r.Findings) > 1 {
				worst += fmt.Sprintf(" (and %d more)", len(r.Findings)-1)
			}
		}
		if b := s.Backlog(); b.BacklogRecords > 0 {
			backlog = health.Bytes(b.BacklogBytes) + ", " + health.Seconds(b.BacklogSeconds)
		}
		p.Row(shortName(s.Name), s.State, ago(s.Heard, now), shortName(release), free, backlog, bucket, upstream, worst)
	}
}

// proofAges returns how long ago the site's bucket and upstreams were last verified, corrected for a clock that is
// behind the upstream's by skew. An age is empty if the site does not upload, or does not forward.
func proofAges(r *health.Report, skew time.Duration, now time.Time) (bucket, upstream string) {
	oldest := func(proofs ...health.Proof) (age string) {
		at := now
		for _, proof := range proofs {
			switch {
			case proof.Problem != "":
				return "failed"
			case proof.ProvenAt == nil:
				age = "never"
			case proof.ProvenAt.Add(skew).Before(at):
				at = proof.ProvenAt.Add(skew)
			}
		}
		return cmp.Or(age, ago(at, now))
	}
	if r.Tiering != nil && !r.Tiering.ReadOnly {
		bucket = oldest(r.Tiering.Proof)
	}
	if r.Forwarding != nil {
		var proofs []health.Proof
		for _, route := range r.Forwarding.Routes {
			proofs = append(proofs, route.Proof)
		}
		upstream = oldest(proofs...)
	}
	return bucket, upstream
}

func ago(then, now time.Time) string { return health.Duration(max(now.Sub(then), 0)) + " ago" }
