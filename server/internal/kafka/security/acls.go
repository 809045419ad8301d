package security

import (
	"cmp"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/auth/acl"
	"skerry/protocol"
	"skerry/server/internal/kafka/api"
)

// maxACLEntries limits the creations or filters of a request. Each filter is tried on every ACL.
const maxACLEntries = 10_000

var errACLsOff = protocol.Errorf(kerr.SecurityDisabled,
	"ACLs are off. Set acls = true under [security] in broker.toml, and restart.")

// needACLs checks that ACLs are on, that the request's entries are within the limit, and that the client has a right.
func needACLs(c *api.Client, right acl.Right, entries int) error {
	switch {
	case c.Unrestricted():
		return errACLsOff
	case entries > maxACLEntries:
		return protocol.Errorf(kerr.PolicyViolation, "A request may have %d ACLs or filters.", maxACLEntries)
	}
	return c.Need(right, api.TheCluster)
}

// patternIn returns an ACL's pattern type. Version 0 has only literal patterns.
func patternIn(version int16, pattern kmsg.ACLResourcePatternType) acl.Pattern {
	if version == 0 {
		return acl.Literal
	}
	return acl.Pattern(pattern)
}

func aclFilter(version int16, f kmsg.DeleteACLsRequestFilter) acl.Filter {
	return acl.Filter{
		Resource: acl.Resource(f.ResourceType), Pattern: patternIn(version, f.ResourcePatternType),
		Name:      f.ResourceName,
		Principal: f.Principal, Host: f.Host, Operation: acl.Operation(f.Operation),
		Permission: acl.Permission(f.PermissionType),
	}
}

func (h *handler) describeACLs(
	_ context.Context, c *api.Client, req *kmsg.DescribeACLsRequest,
) *kmsg.DescribeACLsResponse {
	filter := aclFilter(req.Version, kmsg.DeleteACLsRequestFilter{
		ResourceType: req.ResourceType, ResourceName: req.ResourceName, ResourcePatternType: req.ResourcePatternType,
		Principal: req.Principal, Host: req.Host, Operation: req.Operation, PermissionType: req.PermissionType,
	})
	err := needACLs(c, api.DescribeCluster, 1)
	if invalid := filter.Check(); err == nil && invalid != nil {
		err = protocol.Errorf(kerr.InvalidRequest, "%v", invalid)
	}
	if err != nil {
		return &kmsg.DescribeACLsResponse{ErrorCode: protocol.ErrorCode(err), ErrorMessage: protocol.ErrorMessage(err)}
	}
	resp := &kmsg.DescribeACLsResponse{ErrorMessage: new("")}
	var last acl.Target
	for _, a := range h.authorizer.Find(filter) {
		if target := (acl.Target{Resource: a.Resource, Pattern: a.Pattern, Name: a.Name}); target != last {
			last = target
			resp.Resources = append(resp.Resources, kmsg.DescribeACLsResponseResource{
				ResourceType: kmsg.ACLResourceType(a.Resource), ResourceName: a.Name,
				ResourcePatternType: kmsg.ACLResourcePatternType(a.Pattern),
			})
		}
		resource := &resp.Resources[len(resp.Resources)-1]
		resource.ACLs = append(resource.ACLs, kmsg.DescribeACLsResponseResourceACL{
			Principal: a.Principal, Host: a.Host, Operation: kmsg.ACLOperation(a.Operation),
			PermissionType: kmsg.ACLPermissionType(a.Permission),
		})
	}
	return resp
}

func (h *handler) createACLs(ctx context.Context, c *api.Client, req *kmsg.CreateACLsRequest) *kmsg.CreateACLsResponse {
	entries := make([]acl.ACL, len(req.Creations))
	for i, a := range req.Creations {
		entries[i] = acl.ACL{
			Resource: acl.Resource(a.ResourceType), Pattern: patternIn(req.Version, a.ResourcePatternType),
			Name:      a.ResourceName,
			Principal: a.Principal, Host: a.Host, Operation: acl.Operation(a.Operation),
			Permission: acl.Permission(a.PermissionType),
		}
	}
	var errs []error
	if err := needACLs(c, api.AlterCluster, len(entries)); err != nil {
		errs = slices.Repeat([]error{err}, len(entries))
	} else {
		errs = h.authorizer.Create(ctx, c.Principal, entries)
	}
	resp := kmsg.NewPtrCreateACLsResponse()
	for _, err := range errs {
		resp.Results = append(resp.Results, kmsg.CreateACLsResponseResult{
			ErrorCode: protocol.ErrorCode(err), ErrorMessage: cmp.Or(protocol.ErrorMessage(err), new("")),
		})
	}
	return resp
}

func (h *handler) deleteACLs(ctx context.Context, c *api.Client, req *kmsg.DeleteACLsRequest) *kmsg.DeleteACLsResponse {
	resp := kmsg.NewPtrDeleteACLsResponse()
	if err := needACLs(c, api.AlterCluster, len(req.Filters)); err != nil {
		resp.Results = slices.Repeat([]kmsg.DeleteACLsResponseResult{
			{ErrorCode: protocol.ErrorCode(err), ErrorMessage: protocol.ErrorMessage(err)},
		}, len(req.Filters))
		return resp
	}
	filters := make([]acl.Filter, len(req.Filters))
	for i, f := range req.Filters {
		filters[i] = aclFilter(req.Version, f)
	}
	selected, errs := h.authorizer.Delete(ctx, c.Principal, filters)
	for i, err := range errs {
		result := kmsg.DeleteACLsResponseResult{
			ErrorCode: protocol.ErrorCode(err), ErrorMessage: protocol.ErrorMessage(err),
		}
		for _, a := range selected[i] {
			result.MatchingACLs = append(result.MatchingACLs, kmsg.DeleteACLsResponseResultMatchingACL{
				ErrorCode: protocol.ErrorCode(a.Err), ErrorMessage: protocol.ErrorMessage(a.Err),
				ResourceType: kmsg.ACLResourceType(a.Resource), ResourceName: a.Name,
				ResourcePatternType: kmsg.ACLResourcePatternType(a.Pattern),
				Principal:           a.Principal, Host: a.Host, Operation: kmsg.ACLOperation(a.Operation),
				PermissionType: kmsg.ACLPermissionType(a.Permission),
			})
		}
		resp.Results = append(resp.Results, result)
	}
	return resp
}
