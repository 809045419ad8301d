package main

import (
	"fmt"
	"net/url"

	"github.com/spf13/cobra"

	"skerry/cmd/skerry/internal/display"
	"skerry/internal/health"
)

// The exit statuses of verify, beside 0.
const (
	errUnfinished exitStatusError = 1
	errUnproven   exitStatusError = 3
)

func verifyCommand() *cobra.Command {
	var r remote
	var only string
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Prove that the bucket and the upstreams hold all that the broker has sent them",
		Long: `Prove that the bucket and the upstreams hold all that the broker has sent them.

The running broker downloads all that it has uploaded, and reads back all that it
has forwarded and still holds. That can be costly on a metered uplink.

The exit status is 0 if all is proven, 3 if there are offsets that it could not
verify, and 1 if it could not finish.`,
		Example: "  skerry verify\n  skerry verify --only bucket --json",
		Args:    argCount(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			var v health.Verification
			bar := display.NewBar(cmd.ErrOrStderr(), "Verifying")
			err := r.target.Act(cmd.Context(), "/api/verify", url.Values{"only": {only}}, bar.Show, &v)
			bar.Clear()
			if err == nil {
				err = r.print(cmd, v, func(p *display.Page) { describeVerification(p, v) })
			}
			if err != nil {
				return err
			}
			return statusOfVerdicts(v.Bucket, v.Upstream)
		},
	}
	r.addAdminTo(cmd, "print the result as JSON")
	cmd.Flags().StringVar(&only, "only", "", "check only this `part`: bucket or upstream")
	completeFlag(cmd, "only",
		cobra.FixedCompletions([]string{"bucket", "upstream"}, cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

func statusOfVerdicts(verdicts ...*health.Verdict) (status error) {
	for _, v := range verdicts {
		switch {
		case v == nil:
		case len(v.Unproven) > 0:
			return errUnproven
		case v.Problem != "":
			status = errUnfinished
		}
	}
	return status
}

func describeVerification(p *display.Page, v health.Verification) {
	if v.Bucket == nil && v.Upstream == nil {
		p.Line("This broker has no bucket and forwards nothing. `skerry fsck` checks its disk.")
	}
	describeVerdict(p, "Bucket", "uploaded", v.Bucket)
	describeVerdict(p, "Upstream", "forwarded", v.Upstream)
}

func describeVerdict(p *display.Page, part, sent string, v *health.Verdict) {
	if v == nil {
		return
	}
	if v.Problem != "" {
		p.Line("%s: the check did not finish: %s", part, v.Problem)
	}
	if len(v.Unproven) == 0 {
		if v.Problem == "" {
			p.Line("%s: all that was %s is proven.", part, sent)
		}
		return
	}
	p.Line("%s: these records could not be verified. `skerry doctor` says what to do.", part)
	listUnproven(p, v.Unproven)
	if v.Omitted > 0 {
		p.Line("There are %d more.", v.Omitted)
	}
}

func listUnproven(p *display.Page, ranges []health.Unproven) {
	p.Row("TOPIC", "PARTITION", "OFFSETS", "REASON")
	for _, u := range ranges {
		if u.Topic == "" {
			p.Row("", "", "", u.Reason)
		} else {
			p.Row(u.Topic, u.Partition, fmt.Sprintf("%d-%d", u.FirstOffset, u.LastOffset), u.Reason)
		}
	}
}
