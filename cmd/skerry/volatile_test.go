package main

import (
	"os"
	"slices"
	"testing"

	"skerry/internal/health"
	"skerry/internal/testkit/vfstest"
)

func TestDoctorFindsADataDirectoryInMemory(t *testing.T) {
	t.Parallel()
	dir, err := os.MkdirTemp("/dev/shm", "skerry-test-") //nolint:usetesting // t.TempDir may be on a disk
	if err != nil {
		vfstest.Lacking(t, "no tmpfs:", err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	var d diagnosis
	status := newPatient(t, dir).ask("doctor", &d)
	found := slices.ContainsFunc(d.Findings, func(f health.Finding) bool {
		return f.Rule == "volatile-volume" && f.Severity == health.Critical && f.Evidence[0] == dir+" is on tmpfs."
	})
	if status != 3 || !found {
		t.Errorf("status %d: %+v", status, d)
	}
}
