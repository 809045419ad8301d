package server_test

import (
	"net/http"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const rootDeclared = "[[user]]\nname = 'root'\npassword_file = 'alice.password'\n"

func TestWithoutACLsOnlySuperUsersChangeUsers(t *testing.T) {
	const users = allMechanisms + aliceDeclared + rootDeclared + quickRefusals
	b := newLockedBox(t, users+"super.users = 'root'\n")
	root, alice := b.as("root", alicePassword), b.as("alice", alicePassword)
	root.alterUser(upsertion("bob", 1, "first"), nil)
	alice.alterUser(upsertion("bob", 1, "second"), kerr.ClusterAuthorizationFailed)
	alice.alterUser(upsertion("carol", 1, "second"), kerr.ClusterAuthorizationFailed)
	alice.alterUser(deletion("bob", 1), kerr.ClusterAuthorizationFailed)
	b.expectEqual("bob's password", b.admits("bob", "first"), everyMechanism[:2])

	b.reload(users + "super.users = 'alice'\n")
	root.alterUser(deletion("bob", 1), kerr.ClusterAuthorizationFailed)
	alice.alterUser(deletion("bob", 1), nil)
}

func TestADeletedUserIsShutOut(t *testing.T) {
	b := newLockedBox(t, allMechanisms+aliceDeclared+"[admin]\nlogin = ['bob']\n"+quickRefusals)
	alice := b.as("alice", alicePassword)
	alice.create(topicSpec("t", 1))
	alice.alterUser(upsertion("bob", 1, "first"), nil)
	idle, fetching := b.as("bob", "first"), b.as("bob", "first")
	waiting := fetchFrom("t", 0)
	waiting.MinBytes, waiting.MaxWaitMillis = 1, 600_000
	b.must(fetching.send(framed(12, waiting)))
	adminStatus := func() int {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodGet,
			"http://"+b.broker.AdminAddr()+"/metrics", nil)
		b.must(err)
		req.SetBasicAuth("bob", "first")
		resp, err := http.DefaultClient.Do(req)
		b.must(err)
		defer resp.Body.Close()
		return resp.StatusCode
	}
	b.expectEqual("the admin port", adminStatus(), http.StatusOK)

	alice.alterUser(deletion("bob", 1), nil)
	b.expectEqual("the admin port", adminStatus(), http.StatusUnauthorized)
	alice.alterUser(upsertion("bob", 1, "second"), nil)
	idle.expectClosed("an idle connection")
	fetching.expectClosed("a connection with a waiting fetch")
	b.expect("a new user of that name", b.as("bob", "second").produce("t", 1), nil)
}

func TestAimingDeadLettersNeedsTheRightToWrite(t *testing.T) {
	const topic, copying = "errors.deadletterqueue.topic.name", "errors.deadletterqueue.copy.record.enable"
	b := newLockedBox(t, guarded+aliceMay("alter-configs", "group = 'g'")+aliceMay("write", "topic = 'dlq.own'"))
	root, alice := b.as("root", alicePassword), b.as("alice", alicePassword)
	set := func(o *operator, name, value string) int16 {
		return o.alterConfigs(kmsg.ConfigResourceTypeGroupConfig, "g", configStep{Name: name, Value: &value})
	}
	replace := func(validateOnly bool, value string) int16 {
		return request[*kmsg.AlterConfigsResponse](alice, 2, &kmsg.AlterConfigsRequest{
			ValidateOnly: validateOnly,
			Resources: []kmsg.AlterConfigsRequestResource{{
				ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: "g",
				Configs: []kmsg.AlterConfigsRequestResourceConfig{{Name: topic, Value: &value}},
			}},
		}).Resources[0].ErrorCode
	}
	denied := kerr.TopicAuthorizationFailed
	b.expect("another's topic", set(alice, topic, "dlq.other"), denied)
	b.expect("with spaces", set(alice, topic, " dlq.other "), denied)
	b.expect("by AlterConfigs", replace(false, "dlq.other"), denied)
	b.expect("in a trial", replace(true, "dlq.other"), denied)
	b.expect("her own topic", set(alice, topic, "dlq.own"), nil)

	b.expect("by a super user", set(root, topic, "dlq.other"), nil)
	b.expect("copying to another's topic", set(alice, copying, "true"), denied)
	b.expect("another setting", set(alice, "skerry.share.backoff.ms", "10"), nil)
	b.expect("no topic", set(alice, topic, ""), nil)
}
