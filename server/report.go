package server

import (
	"maps"
	"slices"
	"strings"

	"skerry/internal/auth/acl/authorizer"
	"skerry/internal/auth/quota"
	"skerry/internal/catalog"
	"skerry/internal/datadir/fsck"
	"skerry/internal/health"
	"skerry/storage"
)

// addSections fills in what the monitor does not read for itself. It does not block.
func (b *Broker) addSections(r *health.Report) {
	r.Disk.Room, r.Clock, r.Damage = b.roomReport(), b.clockReport(), b.damageReport()
	r.StalledCompaction, r.LostSettings = b.compactionReport(), b.retention.Lost()
	r.Disk.Volatile, r.Losses = b.dir.Volatile, b.losses.Recent()
	r.Forwarding, r.Security = b.forwarder.Status(), b.securityReport()
	r.Access = accessReport(b.cfg.Access.On, b.acls.Status(), b.handlers.Quotas.Status())
	r.Refusals, r.NearLimits = b.handlers.Refusals.Recent(), b.handlers.NearLimits()
	r.Broker.SizeProblem = b.sizeProblem()
	if problem := b.undeclared.Load(); problem != nil {
		r.Broker.TopicProblem, _, _ = strings.Cut(*problem, "\n")
	}
	if pending := b.reload.pending.Load(); pending != nil {
		r.Broker.RestartKeys = *pending
	}
	if b.lastUpload != nil {
		r.NoUploadsSeconds = new(float64(b.store.Clock().Read().Age(*b.lastUpload)) / 1000)
	}
	if b.tier != nil {
		r.Tiering = b.tier.Status()
		r.Tiering.ClosedListeners = b.siteACLs.report()
	}
}

func (b *Broker) roomReport() *health.Room {
	s := b.store.SpaceStatus()
	return &health.Room{
		UsedBytes: s.UsedBytes, BudgetBytes: s.BudgetBytes, ReserveBytes: s.ReserveBytes, ReserveSizeBytes: s.ReserveSizeBytes,
		Full: s.Full, Starved: s.Starved, Refusals: s.Refusals, EvictedBytes: s.EvictedBytes,
		DroppedRanges: s.DroppedRanges, DroppedRecords: s.DroppedRecords, DroppedBytes: s.DroppedBytes,
	}
}

func (b *Broker) clockReport() *health.Clock {
	c := b.store.Clock().Status()
	return &health.Clock{
		Shows: c.Shows, Doubt: string(c.Doubt),
		JumpSeconds: c.Jump.Seconds(), UncountedSeconds: c.Uncounted.Seconds(), TrustedInSeconds: c.TrustedIn.Seconds(),
	}
}

func (b *Broker) damageReport() *health.Damage {
	const shownCauses = 8
	ledger, unmended := b.store.Ledger(), b.store.UnmendedCauses()
	if ledger.Repairs+ledger.Losses == 0 && len(unmended) == 0 {
		return nil
	}
	places := map[storage.LogID]catalog.Place{}
	for _, d := range ledger.Incidents {
		places[d.Log] = catalog.Place{}
	}
	b.catalog.Locate(places)
	return &health.Damage{
		Incidents: fsck.Incidents(ledger.Incidents, places), Repairs: ledger.Repairs, Losses: ledger.Losses, LostOffsets: ledger.LostOffsets,
		Unmended: len(unmended), UnmendedCauses: unmended[:min(len(unmended), shownCauses)],
		CatalogInDoubt: ledger.CatalogInDoubt, UploadsStopped: ledger.RemoteMayHaveMore && b.tier != nil,
	}
}

// securityReport lists a certificate once, however many ports use it.
func (b *Broker) securityReport() *health.Security {
	counts, exposed := b.handlers.Logins.Counts(), b.secrets.report()
	if len(counts)+len(b.certificates)+len(exposed) == 0 {
		return nil
	}
	report := &health.Security{Certificates: []health.Certificate{}, Logins: []health.Logins{}, Exposed: exposed}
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

func accessReport(on bool, acls authorizer.Status, quotas quota.Status) *health.Access {
	if !on && acls.Stored+acls.Declared == 0 && quotas == (quota.Status{}) {
		return nil
	}
	report := &health.Access{
		ACLsOn: on, StoredACLs: acls.Stored, DeclaredACLs: acls.Declared, LockedDown: acls.LockedDown, Denials: map[string]int64{},
		Quotas:    quotas.Quotas,
		Throttled: map[string]health.Throttled{"produce": health.Throttled(quotas.Produce), "fetch": health.Throttled(quotas.Fetch)},
	}
	for resource, count := range acls.Denials {
		report.Denials[resource.String()] = count
	}
	if d := acls.LastDenial; d != nil {
		report.LastDenial = &health.Denial{
			Time: d.At, Principal: d.Principal, Host: d.Host, API: d.API, Operation: d.Operation.String(), Resource: d.Resource.String(), Name: d.Name,
		}
	}
	return report
}
