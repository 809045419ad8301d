package health

func volatileVolume(f *Facts) []Finding {
	if f.Disk.Volatile == "" {
		return nil
	}
	return []Finding{VolatileFinding(f.Disk.DataDir, f.Disk.Volatile)}
}

// VolatileFinding is for a data directory on a volume, such as tmpfs, that a restart empties.
func VolatileFinding(dir, volume string) Finding {
	return Finding{
		Rule: "volatile-volume", Severity: Critical,
		What:     "The data directory is not kept on a disk, so a restart or a power cut loses acknowledged records",
		Evidence: []string{dir + " is on " + volume + "."},
		Advice: "Mount a disk at the data directory, or set data_dir to a directory on one. " +
			"To keep the records, copy the directory there first, with the broker stopped.",
	}
}
