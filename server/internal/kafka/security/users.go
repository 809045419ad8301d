package security

import (
	"cmp"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/auth/sasl"
	"skerry/internal/auth/users"
	"skerry/protocol"
	"skerry/server/internal/kafka/api"
)

func (h *handler) describeUsers(
	_ context.Context, c *api.Client, req *kmsg.DescribeUserSCRAMCredentialsRequest,
) *kmsg.DescribeUserSCRAMCredentialsResponse {
	resp := kmsg.NewPtrDescribeUserSCRAMCredentialsResponse()
	if err := c.Need(api.DescribeCluster, api.TheCluster); err != nil {
		resp.ErrorCode, resp.ErrorMessage = protocol.ErrorCode(err), protocol.ErrorMessage(err)
		for range req.Users { // without their names, as in Kafka
			resp.Results = append(resp.Results, kmsg.DescribeUserSCRAMCredentialsResponseResult{
				ErrorCode: resp.ErrorCode, ErrorMessage: resp.ErrorMessage,
			})
		}
		return resp
	}
	resp.ErrorMessage = new("") // Kafka's word for success, here and in each result
	var names []string
	mentions := map[string]int{}
	for _, user := range req.Users {
		mentions[user.Name]++
		if mentions[user.Name] == 1 {
			names = append(names, user.Name)
		}
	}
	if len(names) == 0 {
		names = h.users.Names()
	}
	for _, name := range names {
		result := kmsg.DescribeUserSCRAMCredentialsResponseResult{User: name}
		var err error
		switch credentials := h.users.Credentials(name); {
		case mentions[name] > 1:
			err = protocol.Errorf(kerr.DuplicateResource,
				"Cannot describe SCRAM credentials for the same user twice in a single request: %s", name)
		case len(credentials) == 0:
			err = protocol.Errorf(kerr.ResourceNotFound,
				"Attempt to describe a user credential that does not exist: %s", name)
		default:
			result.CredentialInfos = describeCredentials(credentials)
		}
		result.ErrorCode, result.ErrorMessage = protocol.ErrorCode(err), cmp.Or(protocol.ErrorMessage(err), new(""))
		resp.Results = append(resp.Results, result)
	}
	return resp
}

func describeCredentials(
	credentials []sasl.Credential,
) (infos []kmsg.DescribeUserSCRAMCredentialsResponseResultCredentialInfo) {
	for i, m := range sasl.Salted {
		if at := slices.IndexFunc(credentials, func(c sasl.Credential) bool { return c.Mechanism == m }); at >= 0 {
			infos = append(infos, kmsg.DescribeUserSCRAMCredentialsResponseResultCredentialInfo{
				Mechanism: int8(i + 1), Iterations: int32(credentials[at].Iterations),
			})
		}
	}
	return infos
}

// userEdits is the changes of one request. As in Kafka, it may have only one for each user.
type userEdits struct {
	names   []string
	changes map[string]users.Change
	errs    map[string]error
}

func (e *userEdits) add(change users.Change, err error) {
	name := change.User
	if _, again := e.changes[name]; !again {
		e.names, e.changes[name], e.errs[name] = append(e.names, name), change, err
	} else if e.errs[name] == nil {
		e.errs[name] = protocol.Errorf(kerr.DuplicateResource,
			"A user credential cannot be altered twice in the same request")
	}
}

func (h *handler) alterUsers(
	ctx context.Context, c *api.Client, req *kmsg.AlterUserSCRAMCredentialsRequest,
) *kmsg.AlterUserSCRAMCredentialsResponse {
	edits := userEdits{changes: map[string]users.Change{}, errs: map[string]error{}}
	for _, deletion := range req.Deletions {
		edits.add(changeOf(deletion.Name, deletion.Mechanism))
	}
	for _, upsertion := range req.Upsertions {
		change, err := changeOf(upsertion.Name, upsertion.Mechanism)
		if err == nil {
			change.Set, err = credentialOf(change.Mechanism, upsertion)
		}
		edits.add(change, err)
	}
	var valid []users.Change
	denied := c.Need(api.AlterCluster, api.TheCluster)
	if denied == nil && !h.isAdministrator(c.Subject()) {
		denied = protocol.Errorf(kerr.ClusterAuthorizationFailed, "Only a super user may change users. Log in as one.")
	}
	for _, name := range edits.names {
		edits.errs[name] = cmp.Or(denied, edits.errs[name])
		if edits.errs[name] == nil {
			valid = append(valid, edits.changes[name])
		}
	}
	for i, err := range h.users.Alter(ctx, valid) {
		edits.errs[valid[i].User] = err
		if err == nil {
			h.log.Info("user's credentials changed", "user", valid[i].User, "by", c.Principal)
		}
	}
	resp := kmsg.NewPtrAlterUserSCRAMCredentialsResponse()
	for _, name := range edits.names {
		resp.Results = append(resp.Results, kmsg.AlterUserSCRAMCredentialsResponseResult{
			User: name, ErrorCode: protocol.ErrorCode(edits.errs[name]),
			ErrorMessage: protocol.ErrorMessage(edits.errs[name]),
		})
	}
	return resp
}

func changeOf(name string, mechanism int8) (users.Change, error) {
	change := users.Change{User: name}
	switch {
	case name == "":
		return change, protocol.Errorf(kerr.UnacceptableCredential, "Username must not be empty")
	case mechanism < 1 || int(mechanism) > len(sasl.Salted):
		return change, protocol.Errorf(kerr.UnsupportedSaslMechanism, "Unknown SCRAM mechanism")
	}
	change.Mechanism = sasl.Salted[mechanism-1]
	return change, nil
}

func credentialOf(m sasl.Mechanism, u kmsg.AlterUserSCRAMCredentialsRequestUpsertion) (*sasl.Credential, error) {
	switch {
	case u.Iterations < sasl.MinIterations:
		return nil, protocol.Errorf(kerr.UnacceptableCredential, "Too few iterations")
	case u.Iterations > sasl.MaxIterations:
		return nil, protocol.Errorf(kerr.UnacceptableCredential, "Too many iterations")
	}
	credential, err := sasl.FromSalted(m, u.SaltedPassword, u.Salt, int(u.Iterations))
	if err == nil {
		err = sasl.CheckUser(u.Name)
	}
	if err != nil {
		return nil, protocol.Errorf(kerr.UnacceptableCredential, "%v", err)
	}
	return &credential, nil
}

// saslHandshake answers a client that has already logged in, or whose listener has no SASL.
func (*handler) saslHandshake(context.Context, *api.Client, *kmsg.SASLHandshakeRequest) *kmsg.SASLHandshakeResponse {
	return &kmsg.SASLHandshakeResponse{ErrorCode: kerr.IllegalSaslState.Code}
}

func (*handler) saslAuthenticate(
	context.Context, *api.Client, *kmsg.SASLAuthenticateRequest,
) *kmsg.SASLAuthenticateResponse {
	return &kmsg.SASLAuthenticateResponse{
		ErrorCode:    kerr.IllegalSaslState.Code,
		ErrorMessage: new("SaslAuthenticate request received after successful authentication"),
	}
}
