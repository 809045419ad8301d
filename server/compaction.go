package server

import (
	"strings"

	"skerry/internal/catalog"
	"skerry/internal/health"
	"skerry/storage"
)

func (b *Broker) compactionReport() *health.StalledCompaction {
	stalls := b.store.CompactionStalls()
	if len(stalls) == 0 {
		return nil
	}
	report := &health.StalledCompaction{Partitions: len(stalls)}
	stalls = stalls[:min(len(stalls), health.Listed)]
	places := map[storage.LogID]catalog.Place{}
	for _, s := range stalls {
		places[s.Log] = catalog.Place{}
	}
	b.catalog.Locate(places)
	places[storage.CatalogLog] = catalog.Place{Topic: catalog.MetadataTopic}
	for _, s := range stalls {
		problem, _, _ := strings.Cut(s.Cause, "\n")
		report.Longest = append(report.Longest, health.CompactionStall{
			Topic: places[s.Log].Topic, Partition: places[s.Log].Partition, StalledSeconds: s.For.Seconds(), Problem: problem,
		})
	}
	return report
}
