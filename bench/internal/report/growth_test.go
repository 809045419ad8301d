package report

import (
	"strings"
	"testing"
)

func TestGrowthTableShowsBothSizesAndJudgesThem(t *testing.T) {
	r := &Results{}
	r.Add(MemoryLimit, Skerry, 128)
	for q, values := range map[Quantity][]float64{ // without a bucket and with one, each usual and tenfold
		WorkCPU:      {1, 15, 2, 20},
		ChangeFlash:  {10, 10, 10, 21},
		DiskEach:     {11, 8, 8, 8},
		PeakResident: {50, 128, 60, 100},
		PeakOwn:      {1, 2, 3, 6},
		Kills:        {0, 0, 0, 1},
		RestartTime:  {1, 2, 3}, // the last run was killed
	} {
		for i, value := range values {
			r.Add(GrowthRun{Partitions, i >= 2, i%2 == 1}.Figure(q), Skerry, value)
		}
	}
	got := r.Markdown()
	for _, want := range []string{
		"2 met, 3 missed, 1 not measured.",
		"| Filling: CPU, s | linear: ≤ 15× | 1 | 15 | 15× | 2 | 20 | 10× | met |",
		"| level: ≤ 2× | 10 | 10 | 1× | 10 | 21 | 2.1× | **missed** |",
		"| ≤ 10 | 11 | 8 | 0.727× | 8 | 8 | 1× | **missed** |",
		"| ≤ memory_limit | 50 | 128 | 2.56× | 60 | 100 | 1.67× | met |",
		"own memory, MiB |  | 1 | 2 | 2× | 3 | 6 | 2× |  |",
		"| Kills by the cgroup | ≤ 0 | 0 | 0 |  | 0 | 1 |  | **missed** |",
		"| 1 | 2 | 2× | 3 |  |  | not measured |",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("no %q in:\n%s", want, got)
		}
	}
	if strings.Contains(got, "Growth: keys") {
		t.Errorf("a case that did not run is listed:\n%s", got)
	}
}

func TestBaselineIsSetBesideSkerry(t *testing.T) {
	r := &Results{Figures: map[Figure]map[Contender]Samples{CachedRate: {Skerry: {1500}, SkerryBaseline: {2000}}}}
	if got, want := r.Markdown(), "| cached rate, MB/s | 1,500 | 2,000 | 0.75× |"; !strings.Contains(got, want) {
		t.Errorf("no %q in:\n%s", want, got)
	}
}
