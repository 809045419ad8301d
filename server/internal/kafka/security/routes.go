// Package security serves the APIs that manage ACLs, quotas and SCRAM users. Logging in changes the state of a
// connection, so package kafka does that.
package security

import (
	"log/slog"

	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/auth/acl"
	"skerry/internal/auth/acl/authorizer"
	"skerry/internal/auth/quota"
	"skerry/internal/auth/users"
	"skerry/internal/broker"
	"skerry/server/internal/kafka/api"
)

type handler struct {
	authorizer      *authorizer.Authorizer
	quotas          *quota.Quotas
	users           *users.Registry
	log             *slog.Logger
	isAdministrator func(acl.Subject) bool
}

// Routes declares the APIs of this package.
func Routes(s *broker.State) []*api.Route {
	h := &handler{
		authorizer: s.Authorizer, quotas: s.Quotas, users: s.Users, log: s.Log,
		isAdministrator: s.IsAdministrator,
	}
	return api.Routes(
		api.Serve(0, 1, h.saslHandshake, api.NoRight).Small(),
		api.Serve(0, 2, h.saslAuthenticate, api.NoRight).Small(),
		api.Serve(0, 0, h.describeUsers, api.DescribeCluster).LargeAnswer(),
		api.Serve(0, 0, h.alterUsers, api.AlterCluster),
		api.Serve(0, 3, h.describeACLs, api.DescribeCluster).Small().LargeAnswer(),
		api.Serve(0, 3, h.createACLs, api.AlterCluster).
			Entries(func(req *kmsg.CreateACLsRequest) int { return len(req.Creations) }),
		api.Serve(0, 3, h.deleteACLs, api.AlterCluster).
			Entries(func(req *kmsg.DeleteACLsRequest) int { return len(req.Filters) }),
		api.Serve(0, 1, h.describeClientQuotas, api.DescribeClusterConfigs).Small().LargeAnswer(),
		api.Serve(0, 1, h.alterClientQuotas, api.AlterClusterConfigs).
			Entries(func(req *kmsg.AlterClientQuotasRequest) int { return len(req.Entries) }),
	)
}
