package boxcheck

import (
	"fmt"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestJudgements(t *testing.T) {
	const ms = time.Millisecond
	today, epoch := time.Date(earliestYear, 6, 1, 0, 0, 0, 0, time.UTC), time.Unix(90, 0)
	volume := func(free uint64) *unix.Statfs_t {
		return &unix.Statfs_t{Type: unix.EXT4_SUPER_MAGIC, Frsize: 1 << 20, Blocks: 100_000, Bavail: free}
	}
	for i, c := range []struct {
		judge func(*Results)
		want  string
	}{
		{func(r *Results) { r.judgeClock(today, true, true) }, ""},
		{func(r *Results) { r.judgeClock(today, false, false) }, ""},
		{func(r *Results) { r.judgeClock(today, true, false) }, "notice clock"},
		{func(r *Results) { r.judgeClock(epoch, true, true) }, "warning clock"},
		{func(r *Results) { r.judgeSync([]time.Duration{900 * ms, 2 * ms, ms}) }, ""},
		{func(r *Results) { r.judgeSync([]time.Duration{900 * ms, ms, 80 * ms}) }, "warning slow-disk"},
		{func(r *Results) { r.judgeVolume("d", volume(5000), "") }, ""},
		{func(r *Results) { r.judgeVolume("d", volume(500), "") }, "warning disk-filling"},
		{func(r *Results) { r.judgeVolume("d", volume(50), "") }, "critical disk-filling"},
		{func(r *Results) { r.judgeVolume("d", volume(5000), "tmpfs") }, "critical volatile-volume"},
	} {
		var r Results
		c.judge(&r)
		got := ""
		for _, f := range r.Findings {
			got += fmt.Sprint(f.Severity, " ", f.Rule)
		}
		if got != c.want || len(r.Checks) != 1 || r.Checks[0].OK != (got == "") {
			t.Errorf("case %d: got %+v, want %q", i, r, c.want)
		}
	}
}
