package security

import (
	"context"
	"slices"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/auth/quota"
	"skerry/internal/catalog"
	"skerry/protocol"
	"skerry/server/internal/kafka/api"
)

// These are the types of a quota entity's parts. Kafka limits new connections by ip, and Skerry does not.
const (
	userEntity     = "user"
	clientIDEntity = "client-id"
	ipEntity       = "ip"
)

// partOf returns nil for a type that no quota here has.
func partOf(e *quota.Entity, entityType string) *quota.Part {
	switch entityType {
	case userEntity:
		return &e.User
	case clientIDEntity:
		return &e.ClientID
	}
	return nil
}

func (h *handler) describeClientQuotas(
	_ context.Context, c *api.Client, req *kmsg.DescribeClientQuotasRequest,
) *kmsg.DescribeClientQuotasResponse {
	err := c.Need(api.DescribeClusterConfigs, api.TheCluster)
	if err == nil {
		err = checkQuotaFilter(req.Components)
	}
	if err != nil {
		return &kmsg.DescribeClientQuotasResponse{
			ErrorCode: protocol.ErrorCode(err), ErrorMessage: protocol.ErrorMessage(err),
		}
	}
	resp := &kmsg.DescribeClientQuotasResponse{
		ErrorMessage: new(""), Entries: []kmsg.DescribeClientQuotasResponseEntry{},
	}
	for _, q := range h.quotas.All() {
		entry := describeQuota(q)
		misses := func(f kmsg.DescribeClientQuotasRequestComponent) bool {
			return !partMatches(partOf(&q.Entity, f.EntityType), f)
		}
		if !slices.ContainsFunc(req.Components, misses) && (!req.Strict || len(entry.Entity) == len(req.Components)) {
			resp.Entries = append(resp.Entries, entry)
		}
	}
	return resp
}

func checkQuotaFilter(components []kmsg.DescribeClientQuotasRequestComponent) error {
	seen := map[string]bool{}
	for _, f := range components {
		switch {
		case f.EntityType == "" || seen[f.EntityType]:
			return protocol.Errorf(kerr.InvalidRequest, "The entity type %q is empty or appears twice in the filter.",
				f.EntityType)
		case f.EntityType != userEntity && f.EntityType != clientIDEntity && f.EntityType != ipEntity:
			return protocol.Errorf(kerr.UnsupportedVersion, "The entity type %q is unknown.", f.EntityType)
		case f.MatchType < kmsg.QuotasMatchTypeExact || f.MatchType > kmsg.QuotasMatchTypeAny:
			return protocol.Errorf(kerr.InvalidRequest, "The match type %d is unknown.", f.MatchType)
		case (f.MatchType == kmsg.QuotasMatchTypeExact) != (f.Match != nil):
			return protocol.Errorf(kerr.InvalidRequest, "An exact match needs a name, and no other takes one.")
		}
		seen[f.EntityType] = true
	}
	if seen[ipEntity] && len(seen) > 1 {
		return protocol.Errorf(kerr.InvalidRequest, "A filter cannot have an ip together with a user or a client id.")
	}
	return nil
}

func partMatches(part *quota.Part, f kmsg.DescribeClientQuotasRequestComponent) bool {
	switch {
	case part == nil || !part.Present:
		return false
	case f.MatchType == kmsg.QuotasMatchTypeExact:
		return part.Name != "" && part.Name == *f.Match
	}
	return f.MatchType == kmsg.QuotasMatchTypeAny || part.Name == ""
}

func describeQuota(q quota.Quota) (entry kmsg.DescribeClientQuotasResponseEntry) {
	for _, entityType := range []string{clientIDEntity, userEntity} {
		if part := partOf(&q.Entity, entityType); part.Name != "" {
			entry.Entity = append(entry.Entity,
				kmsg.DescribeClientQuotasResponseEntryEntity{Type: entityType, Name: &part.Name})
		} else if part.Present {
			entry.Entity = append(entry.Entity, kmsg.DescribeClientQuotasResponseEntryEntity{Type: entityType})
		}
	}
	for direction, rate := range q.Rates {
		if rate > 0 {
			entry.Values = append(entry.Values,
				kmsg.DescribeClientQuotasResponseEntryValue{Key: quota.Keys[direction], Value: rate})
		}
	}
	return entry
}

func (h *handler) alterClientQuotas(
	ctx context.Context, c *api.Client, req *kmsg.AlterClientQuotasRequest,
) *kmsg.AlterClientQuotasResponse {
	denial := c.Need(api.AlterClusterConfigs, api.TheCluster)
	errs := make([]error, len(req.Entries))
	var changes []quota.Change
	var positions []int // of changes in the request
	seen := map[quota.Entity]bool{}
	for i, entry := range req.Entries {
		change, err := quotaChange(entry)
		switch {
		case denial != nil:
			errs[i] = denial
		case err != nil:
			errs[i] = err
		case seen[change.Entity]:
			errs[i] = protocol.Errorf(kerr.InvalidRequest, "Each entity must appear at most once.")
		default:
			seen[change.Entity] = true
			changes, positions = append(changes, change), append(positions, i)
		}
	}
	for i, err := range h.quotas.Alter(ctx, catalog.Mode(req.ValidateOnly), c.Principal, changes) {
		errs[positions[i]] = err
	}
	resp := kmsg.NewPtrAlterClientQuotasResponse()
	for i, err := range errs {
		result := kmsg.AlterClientQuotasResponseEntry{
			ErrorCode: protocol.ErrorCode(err), ErrorMessage: protocol.ErrorMessage(err),
		}
		for _, part := range req.Entries[i].Entity {
			result.Entity = append(result.Entity, kmsg.AlterClientQuotasResponseEntryEntity(part))
		}
		resp.Entries = append(resp.Entries, result)
	}
	return resp
}

func quotaChange(entry kmsg.AlterClientQuotasRequestEntry) (change quota.Change, err error) {
	if change.Entity, err = quotaEntity(entry.Entity); err != nil {
		return change, err
	}
	change.Rates = map[quota.Direction]float64{}
	for _, op := range entry.Ops {
		direction := quota.Direction(slices.Index(quota.Keys[:], op.Key))
		switch _, repeated := change.Rates[direction]; {
		case repeated:
			return change, protocol.Errorf(kerr.InvalidRequest, "The quota %s appears twice.", op.Key)
		case direction < 0 && op.Remove: // it is not there, as asked
		case direction < 0:
			return change, protocol.Errorf(kerr.InvalidRequest, "Skerry has no quota %q, only %s and %s.",
				op.Key, quota.Keys[quota.Produce], quota.Keys[quota.Fetch])
		case op.Remove:
			change.Rates[direction] = 0
		default:
			if err := quota.CheckRate(op.Value); err != nil {
				return change, protocol.Errorf(kerr.InvalidRequest, "%s: %v", op.Key, err)
			}
			change.Rates[direction] = op.Value
		}
	}
	return change, nil
}

func quotaEntity(parts []kmsg.AlterClientQuotasRequestEntryEntity) (e quota.Entity, err error) {
	for _, p := range parts {
		part := partOf(&e, p.Type)
		switch {
		case part == nil:
			return e, protocol.Errorf(kerr.InvalidRequest,
				"Skerry has quotas for a user and a client-id, and none for %q.", p.Type)
		case p.Name == nil:
			*part = quota.Part{Present: true}
		case *p.Name == "" || !utf8.ValidString(*p.Name):
			return e, protocol.Errorf(kerr.InvalidRequest, "The name of the %s is empty, or is not UTF-8.", p.Type)
		default:
			*part = quota.Part{Present: true, Name: *p.Name}
		}
	}
	if len(parts) == 0 {
		return e, protocol.Errorf(kerr.InvalidRequest, "A quota needs a user or a client-id.")
	}
	return e, nil
}
