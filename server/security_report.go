package server

import (
	"maps"
	"slices"

	"skerry/internal/health"
	"skerry/server/internal/audit"
)

// securityReport lists a certificate once, however many ports use it.
func (b *Broker) securityReport(logins *audit.Logins) *health.Security {
	counts := logins.Counts()
	if len(counts) == 0 && len(b.certificates) == 0 {
		return nil
	}
	report := &health.Security{Certificates: []health.Certificate{}, Logins: []health.Logins{}}
	for _, server := range b.certificates {
		inUse, problem := server.Status()
		for _, validity := range inUse {
			if c := health.Certificate(validity); !slices.Contains(report.Certificates, c) {
				report.Certificates = append(report.Certificates, c)
			}
		}
		if problem != "" && !slices.Contains(report.Unusable, problem) {
			report.Unusable = append(report.Unusable, problem)
		}
	}
	for _, method := range slices.Sorted(maps.Keys(counts)) {
		report.Logins = append(report.Logins, health.Logins{Method: method, Succeeded: counts[method].Succeeded, Failed: counts[method].Failed})
	}
	return report
}
