// Package boxcheck tests whether a box is fit to run a broker, for `skerry doctor` when no broker is running. It checks
// the volume, io_uring, the probes and the clock, as the user who runs it. It never touches the broker's files, and
// removes the scratch directory that it writes in.
package boxcheck

import (
	"context"
	"strings"
	"time"
	"unicode"

	"golang.org/x/sys/unix"

	"skerry/ebpf"
	"skerry/internal/base/disk/osdisk"
	"skerry/internal/health"
)

// Check is one thing that was tried.
type Check struct {
	Name   string `json:"name"`
	OK     bool   `json:"ok"`
	Result string `json:"result"`
}

// Results are the checks, and a finding for each that failed.
type Results struct {
	Checks   []Check
	Findings []health.Finding
}

// Run checks the box, and the volume that the data directory is or would be on.
func Run(ctx context.Context, dataDir string) Results {
	r := Results{Findings: []health.Finding{}}
	dir := nearestExisting(dataDir)
	r.checkRing()
	r.checkVolume(ctx, dir)
	r.checkProbes(dir)
	var clock unix.Timex
	state, err := unix.Adjtimex(&clock)
	r.judgeClock(time.Now(), err == nil, state != unix.TIME_ERROR)
	health.SortFindings(r.Findings)
	return r
}

func (r *Results) pass(name, result string) { r.Checks = append(r.Checks, Check{name, true, result}) }

func (r *Results) fail(name, result string, finding health.Finding) {
	if finding.Evidence == nil {
		finding.Evidence = []string{sentence(result)}
	}
	r.Checks, r.Findings = append(r.Checks, Check{name, false, result}), append(r.Findings, finding)
}

// sentence capitalizes the first word only if it is an ordinary word, and not a path or an identifier.
func sentence(text string) string {
	first, _, _ := strings.Cut(text, " ")
	if first != "" && !strings.ContainsFunc(first, func(r rune) bool { return !unicode.IsLower(r) }) {
		text = strings.ToUpper(text[:1]) + text[1:]
	}
	return text + "."
}

func (r *Results) checkRing() {
	cause, fix := osdisk.CheckRing()
	if cause == "" {
		r.pass("io_uring", "works")
		return
	}
	r.fail("io_uring", cause, health.Finding{
		Rule: "no-io-uring", Severity: health.Notice,
		What:   "io_uring is refused, so the broker will use plain system calls, which are as safe but slower",
		Advice: sentence(fix),
	})
}

func (r *Results) checkProbes(dir string) {
	probes := ebpf.Attach(dir, ebpf.Options{})
	defer probes.Close()
	snapshot := probes.Snapshot()
	for _, probe := range ebpf.AllProbes() {
		if reason, missing := snapshot.Missing[probe]; missing {
			r.fail("eBPF", "the "+string(probe)+" probe does not load: "+reason, health.Finding{
				Rule: "no-probes", Severity: health.Notice,
				What: "Not all eBPF probes load, so a broker run by this user can say less about a slow disk",
				Advice: "The probes need a kernel with BTF, a data directory on a block device, and CAP_BPF and " +
					"CAP_PERFMON, which the systemd unit grants. Try again as root.",
			})
			return
		}
	}
	r.pass("eBPF", "every probe loads, for "+snapshot.Device)
}

// earliestYear is the first in which the broker takes a clock as set.
const earliestYear = 2025

func (r *Results) judgeClock(now time.Time, syncKnown, synchronised bool) {
	shown := now.UTC().Format("2006-01-02 15:04:05 UTC")
	finding := health.Finding{
		Rule: "clock", Advice: "Run an NTP client, such as systemd-timesyncd or chrony. " +
			"Retention and lag in seconds go by this clock.",
	}
	switch {
	case now.Year() < earliestYear:
		finding.Severity, finding.What = health.Warning, "The clock is wrong"
		r.fail("clock", "it shows "+shown, finding)
	case !syncKnown:
		r.pass("clock", shown+"; the kernel does not say whether it is synchronised")
	case !synchronised:
		finding.Severity, finding.What = health.Notice, "Nothing keeps the clock right"
		r.fail("clock", "it shows "+shown+", and the kernel says that it is not synchronised", finding)
	default:
		r.pass("clock", shown+", synchronised")
	}
}
