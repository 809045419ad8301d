package groups

import (
	"context"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/auth/acl"
	"skerry/protocol"
	"skerry/server/internal/kafka/api"
)

const firstDescribeGroupsWithNotFound = 6

func (h *handler) listGroups(ctx context.Context, c *api.Client, req *kmsg.ListGroupsRequest) kmsg.Response {
	groups, err := h.allGroups(ctx)
	if err != nil {
		return &kmsg.ListGroupsResponse{ErrorCode: protocol.ErrorCode(err)}
	}
	seesAll := c.May(api.DescribeCluster, api.TheCluster)
	type kind struct{ state, groupType string }
	wanted := map[kind]bool{} // there are few kinds, and a filter may be long
	list := c.NewList(req.ResponseKind())
	var part kmsg.ListGroupsResponse
	flush := func() {
		list.Add(&part, len(part.Groups))
		part.Groups = part.Groups[:0]
	}
	add := func(g kmsg.ListGroupsResponseGroup) (more bool) {
		k := kind{g.GroupState, g.GroupType}
		if _, known := wanted[k]; !known {
			wanted[k] = passesGroupFilter(req.StatesFilter, k.state) && passesGroupFilter(req.TypesFilter, k.groupType)
		}
		if wanted[k] && (seesAll || c.May(api.DescribeGroup, g.Group)) {
			part.Groups = append(part.Groups, g)
		}
		if len(part.Groups) == api.GroupsPerChunk {
			flush()
		}
		return !list.Full()
	}
	for _, g := range groups {
		add(g)
	}
	if passesGroupFilter(req.StatesFilter, "Empty") {
		err = h.groups.ListIdle(ctx, groups, add)
	}
	if err == nil && list.Full() {
		err = kerr.PolicyViolation
	}
	if err != nil {
		return &kmsg.ListGroupsResponse{ErrorCode: protocol.ErrorCode(err)}
	}
	flush()
	return list
}

func passesGroupFilter(filter []string, value string) bool {
	return len(filter) == 0 || slices.ContainsFunc(filter, func(f string) bool {
		return strings.EqualFold(strings.TrimSpace(f), value)
	})
}

func (h *handler) describeGroups(
	ctx context.Context, c *api.Client, req *kmsg.DescribeGroupsRequest,
) *kmsg.DescribeGroupsResponse {
	resp := kmsg.NewPtrDescribeGroupsResponse()
	refuse := func(ids []string, err error) *kmsg.DescribeGroupsResponse {
		for _, id := range ids {
			resp.Groups = append(resp.Groups, kmsg.DescribeGroupsResponseGroup{
				Group: id, ErrorCode: protocol.ErrorCode(err), AuthorizedOperations: api.OperationsNotAsked,
			})
		}
		return resp
	}
	if len(req.Groups) > c.Scaled(api.MaxNamedGroups) {
		return refuse(req.Groups[:1], kerr.InvalidRequest)
	}
	ids, denied := api.SplitNames(c, api.DescribeGroup, req.Groups)
	refuse(denied, kerr.GroupAuthorizationFailed)
	existing, err := h.groups.Describe(ctx, ids)
	if err != nil {
		return refuse(ids, err)
	}
	budget := c.NewBudget()
	for _, id := range ids {
		g := kmsg.NewDescribeGroupsResponseGroup()
		g.Group = id
		switch described, exists := existing[id]; {
		case !exists, described.ErrorCode != 0:
			g.State = "Dead"
			if req.Version >= firstDescribeGroupsWithNotFound {
				notFound := protocol.Errorf(kerr.GroupIDNotFound, "Group %s not found.", id)
				if exists {
					notFound = protocol.Errorf(kerr.GroupIDNotFound, "Group %s is not a classic group.", id)
				}
				g.ErrorCode, g.ErrorMessage = protocol.ErrorCode(notFound), protocol.ErrorMessage(notFound)
			}
		case budget.Exceeded() || !budget.Spend(describedSize(described)):
			g.ErrorCode = kerr.InvalidRequest.Code
		default:
			g = described
		}
		if req.IncludeAuthorizedOperations && g.ErrorCode == 0 {
			g.AuthorizedOperations = c.Operations(acl.Group, id)
		}
		resp.Groups = append(resp.Groups, g)
	}
	return resp
}

func describedSize(g kmsg.DescribeGroupsResponseGroup) int {
	size := len(g.ProtocolType) + len(g.Protocol)
	for _, m := range g.Members {
		size += api.AnswerEntryBytes + len(m.MemberID) + len(m.ClientID) + len(m.ClientHost) + len(m.ProtocolMetadata) +
			len(m.MemberAssignment)
		if m.InstanceID != nil {
			size += len(*m.InstanceID)
		}
	}
	return size
}

func (h *handler) deleteGroups(
	ctx context.Context, c *api.Client, req *kmsg.DeleteGroupsRequest,
) *kmsg.DeleteGroupsResponse {
	if len(req.Groups) > c.Scaled(api.MaxNamedGroups) {
		return &kmsg.DeleteGroupsResponse{
			Groups: []kmsg.DeleteGroupsResponseGroup{{Group: req.Groups[0], ErrorCode: kerr.InvalidRequest.Code}},
		}
	}
	var ids []string
	seen := map[string]bool{}
	for _, id := range req.Groups {
		if !seen[id] {
			seen[id] = true
			ids = append(ids, id)
		}
	}
	resp := kmsg.NewPtrDeleteGroupsResponse()
	ids, denied := api.SplitNames(c, api.DeleteGroup, ids)
	for i, err := range h.deleteAnyGroups(ctx, ids) {
		resp.Groups = append(resp.Groups,
			kmsg.DeleteGroupsResponseGroup{Group: ids[i], ErrorCode: protocol.ErrorCode(err)})
	}
	for _, id := range denied {
		resp.Groups = append(resp.Groups,
			kmsg.DeleteGroupsResponseGroup{Group: id, ErrorCode: kerr.GroupAuthorizationFailed.Code})
	}
	return resp
}

// allGroups lists the groups of every kind.
func (h *handler) allGroups(ctx context.Context) ([]kmsg.ListGroupsResponseGroup, error) {
	groups, err := h.groups.List(ctx)
	if err != nil {
		return nil, err
	}
	shared, err := h.shares.List(ctx)
	return append(groups, shared...), err
}

// deleteAnyGroups deletes groups of every kind, and returns an error or nil for each.
func (h *handler) deleteAnyGroups(ctx context.Context, ids []string) []error {
	errs := h.groups.Delete(ctx, ids)
	for i, id := range ids {
		if errs[i] != nil && h.shares.Has(id) {
			errs[i] = h.shares.Delete(ctx, id)
		}
	}
	return errs
}
