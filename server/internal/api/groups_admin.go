package api

import (
	"context"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/protocol"
)

const firstDescribeGroupsWithNotFound = 6

// groupOperations is every operation that applies to a group, as a bit set.
const groupOperations = 1<<kmsg.ACLOperationRead | 1<<kmsg.ACLOperationDelete | 1<<kmsg.ACLOperationDescribe |
	1<<kmsg.ACLOperationDescribeConfigs | 1<<kmsg.ACLOperationAlterConfigs

func (b *Broker) listGroups(ctx context.Context, _ *Client, req *kmsg.ListGroupsRequest) *kmsg.ListGroupsResponse {
	groups, err := b.Groups.List(ctx)
	if err != nil {
		return &kmsg.ListGroupsResponse{ErrorCode: protocol.ErrorCode(err)}
	}
	type kind struct{ state, groupType string }
	wanted := map[kind]bool{} // there are few kinds, and a filter may be long
	return &kmsg.ListGroupsResponse{Groups: slices.DeleteFunc(groups, func(g kmsg.ListGroupsResponseGroup) bool {
		k := kind{g.GroupState, g.GroupType}
		if _, known := wanted[k]; !known {
			wanted[k] = passesGroupFilter(req.StatesFilter, k.state) && passesGroupFilter(req.TypesFilter, k.groupType)
		}
		return !wanted[k]
	})}
}

func passesGroupFilter(filter []string, value string) bool {
	return len(filter) == 0 || slices.ContainsFunc(filter, func(f string) bool { return strings.EqualFold(strings.TrimSpace(f), value) })
}

func (b *Broker) describeGroups(ctx context.Context, _ *Client, req *kmsg.DescribeGroupsRequest) *kmsg.DescribeGroupsResponse {
	ids := req.Groups
	existing, err := b.Groups.Describe(ctx, ids[:min(len(ids), maxNamedGroups)])
	if len(ids) > maxNamedGroups {
		ids, err = ids[:1], kerr.InvalidRequest
	}
	resp := kmsg.NewPtrDescribeGroupsResponse()
	var budget answerBudget
	for _, id := range ids {
		g := kmsg.NewDescribeGroupsResponseGroup()
		g.Group = id
		switch described, exists := existing[id]; {
		case err != nil:
			g.ErrorCode = protocol.ErrorCode(err)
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
			g.AuthorizedOperations = groupOperations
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

func (b *Broker) deleteGroups(ctx context.Context, _ *Client, req *kmsg.DeleteGroupsRequest) *kmsg.DeleteGroupsResponse {
	if len(req.Groups) > maxNamedGroups {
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
	for i, err := range b.Groups.Delete(ctx, ids) {
		resp.Groups = append(resp.Groups, kmsg.DeleteGroupsResponseGroup{Group: ids[i], ErrorCode: protocol.ErrorCode(err)})
	}
	return resp
}
