package health

import (
	"fmt"
	"time"
)

func failedStorage(f *Facts) []Finding {
	if f.Broker.Failure == "" {
		return nil
	}
	return []Finding{{
		Rule: "storage-failed", Severity: Critical,
		What:     "The broker takes no writes",
		Evidence: []string{"Storage says: " + f.Broker.Failure},
		Advice:   "Look in the kernel's log (dmesg) for errors of the device or the filesystem. Mend those or free some space, then restart the broker.",
	}}
}

func deviceErrors(f *Facts) []Finding {
	if len(f.History) < 2 {
		return nil
	}
	w := History{f.History[0], f.History[len(f.History)-1]}.window()
	if w.Device.Errors == 0 {
		return nil
	}
	return []Finding{{
		Rule: "device-errors", Subject: f.Probes.Device, Severity: Critical,
		What:     fmt.Sprintf("%s is failing requests", f.device()),
		Evidence: []string{fmt.Sprintf("%d of %s failed in the last %s.", w.Device.Errors, Count(w.Device.Requests, "request"), Duration(w.span))},
		Advice:   "Read the kernel's log (dmesg) and the drive's own (smartctl -a), check its cable and power, and plan to replace it.",
	}}
}

// device names the disk at the start of a sentence.
func (f *Facts) device() string {
	if f.Probes.Device == "" {
		return "The disk"
	}
	return "The disk " + f.Probes.Device
}

const (
	// A volume is short of space when it is under both a share of its size and a number of bytes.
	lowShare, lowBytes     = 0.10, 1 << 30
	emptyShare, emptyBytes = 0.05, 128 << 20

	fullSoon, fullImminent = 24 * time.Hour, 30 * time.Minute
	// A forecast is trusted for this many times as long as the fall was watched.
	forecastReach = 48
)

func fillingDisk(f *Facts) []Finding {
	space := f.Disk.Space
	if space == nil {
		return nil
	}
	finding := SpaceFinding(f.Disk.DataDir, space)
	if finding == nil {
		return nil
	}
	if r := f.Disk.Room; r != nil && r.BudgetBytes == space.TotalBytes {
		finding.Evidence[0] = fmt.Sprintf("%s is left of a disk_budget of %s.", Bytes(space.FreeBytes), Bytes(r.BudgetBytes))
	}
	f.adviseOnCompacted(finding)
	if largest := f.largestTopic(); largest.LocalBytes > 0 {
		finding.Evidence = append(finding.Evidence, fmt.Sprintf("The broker's topics take %s. The largest is %s, with %s.",
			Bytes(f.Topics.LocalBytes), quote(largest.Name), Bytes(largest.LocalBytes)))
	}
	return []Finding{*finding}
}

// SpaceFinding judges the room on the volume of a data directory, and returns nil if there is enough.
func SpaceFinding(dataDir string, space *Space) *Finding {
	under := func(share float64, bytes int64) bool {
		return space.FreeBytes < bytes && float64(space.FreeBytes) < share*float64(space.TotalBytes)
	}
	finding := &Finding{
		Rule: "disk-filling", Severity: Warning, What: "The disk is nearly full",
		Evidence: []string{fmt.Sprintf("%s of %s is free on the volume of %s.", Bytes(space.FreeBytes), Bytes(space.TotalBytes), dataDir)},
		Advice:   "Lower retention.bytes or retention.ms on the largest topics, or remove other files from the volume. A full disk refuses producers, and loses nothing.",
	}
	fall := space.Filling
	soon := fall != nil && fall.SecondsUntilFull < min(fullSoon.Seconds(), forecastReach*fall.OverSeconds)
	if !soon && !under(lowShare, lowBytes) {
		return nil
	}
	if soon {
		finding.What = "The disk will be full in about " + Seconds(fall.SecondsUntilFull)
		finding.Evidence = append(finding.Evidence, fmt.Sprintf("Free space has fallen by %s an hour over the last %s.",
			Bytes(fall.BytesPerSecond*time.Hour.Seconds()), Seconds(fall.OverSeconds)))
	}
	if under(emptyShare, emptyBytes) || soon && fall.SecondsUntilFull < fullImminent.Seconds() {
		finding.Severity = Critical
	}
	return finding
}

// flashWear speaks up when small commits, and not the data, would wear out a cheap SSD in a few years.
func flashWear(f *Facts) []Finding {
	const heavyBytesPerDay, wasteful = 50 << 30, 8
	wear := f.Disk.Wear
	if wear == nil || wear.OverSeconds < time.Hour.Seconds() || wear.BytesPerDay < heavyBytesPerDay || known(wear.Amplification) < wasteful {
		return nil
	}
	return []Finding{{
		Rule: "flash-wear", Severity: Notice,
		What: fmt.Sprintf("Small commits make the broker write %s a day", Bytes(wear.BytesPerDay)),
		Evidence: []string{
			fmt.Sprintf("Over the last %s it wrote %s bytes for each that it stored.", Seconds(wear.OverSeconds), Number(*wear.Amplification)),
			fmt.Sprintf("That is %s a year, to set against the drive's rated endurance (TBW).", Bytes(wear.BytesPerDay*365)),
		},
		Advice: "Raise commit_delay under [storage], or linger.ms in the producers. Both trade slower acknowledgements for fewer writes.",
	}}
}
