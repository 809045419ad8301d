package kafka

import (
	"context"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/auth/acl"
	"skerry/protocol"
)

const firstDescribeGroupsWithNotFound = 6

func (b *Broker) listGroups(ctx context.Context, c *Client, req *kmsg.ListGroupsRequest) kmsg.Response {
	groups, err := b.allGroups(ctx)
	if err != nil {
		return &kmsg.ListGroupsResponse{ErrorCode: protocol.ErrorCode(err)}
	}
	seesAll := c.may(describeCluster, theCluster)
	type kind struct{ state, groupType string }
	wanted := map[kind]bool{} // there are few kinds, and a filter may be long
	list := b.newList(c, req.ResponseKind())
	var part kmsg.ListGroupsResponse
	flush := func() {
		list.add(&part, len(part.Groups))
		part.Groups = part.Groups[:0]
	}
	add := func(g kmsg.ListGroupsResponseGroup) (more bool) {
		k := kind{g.GroupState, g.GroupType}
		if _, known := wanted[k]; !known {
			wanted[k] = passesGroupFilter(req.StatesFilter, k.state) && passesGroupFilter(req.TypesFilter, k.groupType)
		}
		if wanted[k] && (seesAll || c.may(describeGroup, g.Group)) {
			part.Groups = append(part.Groups, g)
		}
		if len(part.Groups) == groupsAtOnce {
			flush()
		}
		return !list.Full()
	}
	for _, g := range groups {
		add(g)
	}
	if passesGroupFilter(req.StatesFilter, "Empty") {
		err = b.Groups.ListIdle(ctx, groups, add)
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
	return len(filter) == 0 || slices.ContainsFunc(filter, func(f string) bool { return strings.EqualFold(strings.TrimSpace(f), value) })
}

func (b *Broker) describeGroups(ctx context.Context, c *Client, req *kmsg.DescribeGroupsRequest) *kmsg.DescribeGroupsResponse {
	resp := kmsg.NewPtrDescribeGroupsResponse()
	refuse := func(ids []string, err error) *kmsg.DescribeGroupsResponse {
		for _, id := range ids {
			resp.Groups = append(resp.Groups, kmsg.DescribeGroupsResponseGroup{Group: id, ErrorCode: protocol.ErrorCode(err), AuthorizedOperations: operationsNotAsked})
		}
		return resp
	}
	if len(req.Groups) > b.scaled(maxNamedGroups) {
		return refuse(req.Groups[:1], kerr.InvalidRequest)
	}
	ids, denied := sift(c, describeGroup, req.Groups, itself)
	refuse(denied, kerr.GroupAuthorizationFailed)
	existing, err := b.Groups.Describe(ctx, ids)
	if err != nil {
		return refuse(ids, err)
	}
	budget := b.newBudget()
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
		case budget.exceeded() || !budget.spend(describedSize(described)):
			g.ErrorCode = kerr.InvalidRequest.Code
		default:
			g = described
		}
		if req.IncludeAuthorizedOperations && g.ErrorCode == 0 {
			g.AuthorizedOperations = c.operations(acl.Group, id)
		}
		resp.Groups = append(resp.Groups, g)
	}
	return resp
}

func describedSize(g kmsg.DescribeGroupsResponseGroup) int {
	size := len(g.ProtocolType) + len(g.Protocol)
	for _, m := range g.Members {
		size += answerEntryBytes + len(m.MemberID) + len(m.ClientID) + len(m.ClientHost) + len(m.ProtocolMetadata) + len(m.MemberAssignment)
		if m.InstanceID != nil {
			size += len(*m.InstanceID)
		}
	}
	return size
}

func (b *Broker) deleteGroups(ctx context.Context, c *Client, req *kmsg.DeleteGroupsRequest) *kmsg.DeleteGroupsResponse {
	if len(req.Groups) > b.scaled(maxNamedGroups) {
		return &kmsg.DeleteGroupsResponse{Groups: []kmsg.DeleteGroupsResponseGroup{{Group: req.Groups[0], ErrorCode: kerr.InvalidRequest.Code}}}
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
	ids, denied := sift(c, deleteGroup, ids, itself)
	for i, err := range b.deleteAnyGroups(ctx, ids) {
		resp.Groups = append(resp.Groups, kmsg.DeleteGroupsResponseGroup{Group: ids[i], ErrorCode: protocol.ErrorCode(err)})
	}
	for _, id := range denied {
		resp.Groups = append(resp.Groups, kmsg.DeleteGroupsResponseGroup{Group: id, ErrorCode: kerr.GroupAuthorizationFailed.Code})
	}
	return resp
}
