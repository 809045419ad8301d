package client

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/auth/acl"
)

// ACLs returns the ACLs that are in force, sorted.
func (c *Client) ACLs(ctx context.Context) ([]acl.ACL, error) {
	resp, err := (&kmsg.DescribeACLsRequest{
		ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
		Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}).RequestWith(ctx, c.kafka)
	if err == nil {
		err = refusedACL(resp.ErrorCode, resp.ErrorMessage)
	}
	if err != nil {
		return nil, err
	}
	entries := []acl.ACL{}
	for _, r := range resp.Resources {
		for _, a := range r.ACLs {
			entries = append(entries, acl.ACL{
				Resource: acl.Resource(r.ResourceType), Pattern: acl.Pattern(r.ResourcePatternType),
				Name:      r.ResourceName,
				Principal: a.Principal, Host: a.Host, Operation: acl.Operation(a.Operation),
				Permission: acl.Permission(a.PermissionType),
			})
		}
	}
	slices.SortFunc(entries, acl.Compare)
	return entries, nil
}

// AddACLs returns the ACLs that are now in force, and an error for any that the broker refused.
func (c *Client) AddACLs(ctx context.Context, entries []acl.ACL) ([]acl.ACL, error) {
	req := kmsg.NewPtrCreateACLsRequest()
	for _, a := range entries {
		req.Creations = append(req.Creations, kmsg.CreateACLsRequestCreation{
			ResourceType: kmsg.ACLResourceType(a.Resource), ResourcePatternType: kmsg.ACLResourcePatternType(a.Pattern),
			ResourceName: a.Name,
			Principal:    a.Principal, Host: a.Host, Operation: kmsg.ACLOperation(a.Operation),
			PermissionType: kmsg.ACLPermissionType(a.Permission),
		})
	}
	resp, err := req.RequestWith(ctx, c.kafka)
	if err != nil {
		return nil, err
	}
	var outcome aclOutcome
	for i, result := range resp.Results[:min(len(resp.Results), len(entries))] {
		outcome.note(entries[i], result.ErrorCode, result.ErrorMessage)
	}
	return outcome.done, errors.Join(outcome.refusals...)
}

// RemoveACLs returns the ACLs that it deleted, and an error for any that the broker refused.
func (c *Client) RemoveACLs(ctx context.Context, entries []acl.ACL) ([]acl.ACL, error) {
	req := kmsg.NewPtrDeleteACLsRequest()
	for _, a := range entries {
		req.Filters = append(req.Filters, kmsg.DeleteACLsRequestFilter{
			ResourceType: kmsg.ACLResourceType(a.Resource), ResourcePatternType: kmsg.ACLResourcePatternType(a.Pattern),
			ResourceName: &a.Name,
			Principal:    &a.Principal, Host: &a.Host, Operation: kmsg.ACLOperation(a.Operation),
			PermissionType: kmsg.ACLPermissionType(a.Permission),
		})
	}
	resp, err := req.RequestWith(ctx, c.kafka)
	if err != nil {
		return nil, err
	}
	var outcome aclOutcome
	for i, result := range resp.Results[:min(len(resp.Results), len(entries))] {
		if result.ErrorCode != 0 {
			outcome.note(entries[i], result.ErrorCode, result.ErrorMessage)
		}
		for _, match := range result.MatchingACLs {
			outcome.note(entries[i], match.ErrorCode, match.ErrorMessage)
		}
	}
	return outcome.done, errors.Join(outcome.refusals...)
}

type aclOutcome struct {
	done     []acl.ACL
	refusals []error
}

func (o *aclOutcome) note(entry acl.ACL, code int16, message *string) {
	switch err := refusedACL(code, message); {
	case err == nil:
		o.done = append(o.done, entry)
	case code == kerr.ClusterAuthorizationFailed.Code || code == kerr.SecurityDisabled.Code:
		o.refusals = []error{err} // it is the same for all
	default:
		o.refusals = append(o.refusals, fmt.Errorf("%s: %w", entry, err))
	}
}

func refusedACL(code int16, message *string) error {
	switch {
	case code == kerr.ClusterAuthorizationFailed.Code:
		return refusal(kerr.ClusterAuthorizationFailed,
			"ACLs take describe on the cluster to list, and alter to change; log in as a super user with --user")
	case message == nil:
		return refusal(kerr.ErrorForCode(code), "")
	}
	return refusal(kerr.ErrorForCode(code), *message)
}
