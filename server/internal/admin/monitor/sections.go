package monitor

import (
	"maps"
	"slices"
	"strings"

	"skerry/internal/auth/acl/authorizer"
	"skerry/internal/auth/quota"
	"skerry/internal/catalog"
	"skerry/internal/catalog/topicname"
	"skerry/internal/datadir/fsck"
	"skerry/internal/health"
	"skerry/storage"
)

// addSections fills in the parts of a report that need no history. It does not block.
func (m *Monitor) addSections(r *health.Report) {
	s := m.State
	r.Disk.Usage, r.Clock, r.Damage = m.roomReport(), m.clockReport(), m.damageReport()
	r.StalledCompaction, r.LostSettings = m.compactionReport(), s.Retention.Lost()
	r.Disk.Volatile, r.Losses = m.Dir.Volatile, s.Losses.Recent()
	r.Forwarding, r.Security = s.Forwarder.Status(), m.securityReport()
	r.Access = accessReport(s.Authorizer != nil, s.ACLs.Status(), s.Quotas.Status())
	r.Refusals, r.NearLimits = s.Refusals.Recent(), s.NearLimits()
	r.Broker.SizeProblem = s.SizeProblem()
	r.Broker.TopicProblem, _, _ = strings.Cut(s.TopicProblem(), "\n")
	if s.LastUpload != nil {
		r.NoUploadsSeconds = new(float64(s.Store.Clock().Read().Age(*s.LastUpload)) / 1000)
	}
	if s.Tier != nil {
		r.Tiering = s.Tier.Status()
	}
}

func (m *Monitor) roomReport() *health.DiskUsage {
	s := m.State.Store.SpaceStatus()
	return &health.DiskUsage{
		UsedBytes: s.UsedBytes, BudgetBytes: s.BudgetBytes, ReserveBytes: s.ReserveBytes,
		ReserveSizeBytes: s.ReserveSizeBytes, LeastBudgetBytes: m.State.Store.LeastBudget(),
		Full: s.Full, ReserveUsedUp: s.ReserveSpent, Refusals: s.Refusals, EvictedBytes: s.EvictedBytes,
		DroppedRanges: s.DroppedRanges, DroppedRecords: s.DroppedRecords, DroppedBytes: s.DroppedBytes,
	}
}

func (m *Monitor) clockReport() *health.Clock {
	c := m.State.Store.Clock().Status()
	return &health.Clock{
		Shows: c.Shows, Doubt: string(c.Doubt),
		JumpSeconds: c.Jump.Seconds(), UncountedSeconds: c.Uncounted.Seconds(), TrustedInSeconds: c.TrustedIn.Seconds(),
	}
}

func (m *Monitor) damageReport() *health.Damage {
	const shownCauses = 8
	ledger, unmended := m.State.Store.Ledger(), m.State.Store.Suspects()
	if ledger.Repairs+ledger.Losses == 0 && len(unmended) == 0 {
		return nil
	}
	places := map[storage.LogID]catalog.Place{}
	for _, d := range ledger.Incidents {
		places[d.Log] = catalog.Place{}
	}
	m.State.Catalog.Locate(places)
	return &health.Damage{
		Incidents: fsck.Incidents(ledger.Incidents, places), Repairs: ledger.Repairs, Losses: ledger.Losses,
		LostOffsets: ledger.LostOffsets,
		Unrepaired:  len(unmended), UnrepairedCauses: unmended[:min(len(unmended), shownCauses)],
		CatalogInDoubt: ledger.CatalogInDoubt, UploadsStopped: ledger.RemoteMayHaveMore && m.State.Tier != nil,
	}
}

// securityReport lists a certificate once, however many ports use it.
func (m *Monitor) securityReport() *health.Security {
	counts, exposed := m.State.Logins.Counts(), m.secrets.report()
	if len(counts)+len(m.Certificates)+len(exposed) == 0 {
		return nil
	}
	report := &health.Security{Certificates: []health.Certificate{}, Logins: []health.Logins{}, Exposed: exposed}
	for _, server := range m.Certificates {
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
		report.Logins = append(report.Logins,
			health.Logins{Method: method, Succeeded: counts[method].Succeeded, Failed: counts[method].Failed})
	}
	return report
}

func accessReport(on bool, acls authorizer.Status, quotas quota.Status) *health.Access {
	if !on && acls.Stored+acls.Declared == 0 && quotas == (quota.Status{}) {
		return nil
	}
	report := &health.Access{
		ACLsOn: on, StoredACLs: acls.Stored, DeclaredACLs: acls.Declared, LockedDown: acls.LockedDown,
		Denials: map[string]int64{},
		Quotas:  quotas.Quotas,
		Throttled: map[string]health.Throttled{
			"produce": health.Throttled(quotas.Produce), "fetch": health.Throttled(quotas.Fetch),
		},
	}
	for resource, count := range acls.Denials {
		report.Denials[resource.String()] = count
	}
	if d := acls.LastDenial; d != nil {
		report.LastDenial = &health.Denial{
			Time: d.At, Principal: d.Principal, Host: d.Host, API: d.API, Operation: d.Operation.String(),
			Resource: d.Resource.String(), Name: d.Name,
		}
	}
	return report
}

func (m *Monitor) compactionReport() *health.StalledCompaction {
	stalls := m.State.Store.CompactionStalls()
	if len(stalls) == 0 {
		return nil
	}
	report := &health.StalledCompaction{Partitions: len(stalls)}
	stalls = stalls[:min(len(stalls), health.Listed)]
	places := map[storage.LogID]catalog.Place{}
	for _, s := range stalls {
		places[s.Log] = catalog.Place{}
	}
	m.State.Catalog.Locate(places)
	places[storage.CatalogLog] = catalog.Place{Topic: topicname.Metadata}
	for _, s := range stalls {
		problem, _, _ := strings.Cut(s.Cause, "\n")
		report.Longest = append(report.Longest, health.CompactionStall{
			Topic: places[s.Log].Topic, Partition: places[s.Log].Partition, StalledSeconds: s.For.Seconds(),
			Problem: problem,
		})
	}
	return report
}
