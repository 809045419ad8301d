package server_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/testkit/s3test"
	"skerry/server"
)

func TestRestoreBringsBackACLsAndQuotas(t *testing.T) {
	t.Parallel()
	const config = "site = 'north-7'\n[security]\nacls = true\n[kafka]\nallow.everyone.if.no.acl.found = true\n"
	s3 := s3test.Start(t)
	old := startWith(t, tieredOptions(t, s3, config))
	old.create(topicSpec("open", 1), topicSpec("closed", 1))
	created := request[*kmsg.CreateACLsResponse](old, 3,
		&kmsg.CreateACLsRequest{Creations: []kmsg.CreateACLsRequestCreation{{
			ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: "closed",
			ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
			Principal:           "User:*", Host: "*", Operation: kmsg.ACLOperationWrite,
			PermissionType: kmsg.ACLPermissionTypeDeny,
		}}})
	old.expect("the ACL", created.Results[0].ErrorCode, nil)
	old.limitProducers(1e6)
	old.expect("produce", old.produce("open", 1), nil)
	old.until("the upload", func() bool { return old.listOffset("open", latestTiered).Offset == 0 })

	options := tieredOptions(t, s3, config)
	_, err := server.Restore(t.Context(), options, func(string) {})
	old.must(err)
	o := startWith(t, options)
	o.expect("a topic with no ACL", o.produce("open", 1), nil)
	o.expect("a topic with a deny", o.produce("closed", 1), kerr.TopicAuthorizationFailed)
	quotas := request[*kmsg.DescribeClientQuotasResponse](o, 1, new(kmsg.DescribeClientQuotasRequest)).Entries
	o.expectEqual("the quota came back", len(quotas) == 1 && quotas[0].Values[0].Value == 1e6, true)
}
