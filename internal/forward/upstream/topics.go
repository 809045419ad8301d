package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/base/retry"
	"skerry/internal/config"
)

// CheckCompacted refuses a topic from which positions would expire, if the user may see its settings.
func (u *Client) CheckCompacted(ctx context.Context, topic string) error {
	retention, err := u.TopicRetention(ctx, topic)
	if err == nil && retention.deletes {
		return TopicErrorf("upstream topic %q must have cleanup.policy=compact, "+
			"or positions would expire and records be sent twice", topic)
	}
	return err
}

// A TopicSpec is an upstream topic, and how to make it if it is missing.
type TopicSpec struct {
	Name       string
	Partitions int32
	Compact    string // the cleanup.policy that the topic must have, or empty
	minimums   []minimum
	Settings   []Setting // the most needed first
}

// A Setting has values in order of preference. If all are refused, the topic is created without it.
type Setting struct {
	Name   string
	Values []string
}

// SmallSegments let compaction start early. Some hosted services allow no less than the second size.
var SmallSegments = Setting{"segment.bytes", []string{"1048576", "52428800"}}

const defaultReplicas = -1

// ErrNoRight is wrapped by the errors of [LacksRight].
var ErrNoRight = errors.New("the upstream user lacks the right")

// LacksRight returns an error that names a missing right.
func LacksRight(operation kadm.ACLOperation, topic string) error {
	return fmt.Errorf("%w %s on topic %q", ErrNoRight, operation, topic)
}

// A TopicError is the upstream's refusal of one topic, which need not stop others.
type TopicError struct{ error }

// TopicErrorf formats a [TopicError].
func TopicErrorf(format string, args ...any) error { return TopicError{fmt.Errorf(format, args...)} }

// EnsureTopic finds or creates a topic that the user may write to.
func (u *Client) EnsureTopic(ctx context.Context, want TopicSpec) (kadm.TopicDetail, error) {
	for created := false; ; created = true {
		detail, err := u.DescribeTopic(ctx, want.Name)
		switch {
		case err != nil:
			return detail, err
		case errors.Is(detail.Err, kerr.TopicAuthorizationFailed), detail.Err == nil &&
			!IsAllowed(detail, kadm.OpWrite):
			return detail, TopicError{LacksRight(kadm.OpWrite, want.Name)}
		case detail.Err == nil:
			return detail, nil
		case !kerr.IsRetriable(detail.Err):
			return detail, TopicErrorf("upstream topic %q: %w%s", want.Name, detail.Err, want.advice(detail.Err))
		case created: // Brokers learn of a new topic a moment after their controller.
			err = retry.Sleep(ctx, metadataRetry)
		case errors.Is(detail.Err, kerr.UnknownTopicOrPartition):
			err = u.createTopic(ctx, want, false)
		}
		if err != nil {
			return detail, err
		}
	}
}

// DescribeTopic returns a topic's metadata. It bypasses the client's cache, which would repeat that a new topic is
// missing.
func (u *Client) DescribeTopic(ctx context.Context, name string) (kadm.TopicDetail, error) {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &name}}
	request.IncludeTopicAuthorizedOperations = true
	response, err := request.RequestWith(ctx, u.Client)
	if err != nil {
		return kadm.TopicDetail{}, err
	}
	if len(response.Topics) != 1 {
		return kadm.TopicDetail{}, fmt.Errorf("the upstream says nothing of topic %q", name)
	}
	t := response.Topics[0]
	detail := kadm.TopicDetail{
		Topic: name, ID: t.TopicID, Err: kerr.ErrorForCode(t.ErrorCode), Partitions: kadm.PartitionDetails{},
		AuthorizedOperations: kadm.DecodeACLOperations(t.AuthorizedOperations),
	}
	for _, p := range t.Partitions {
		detail.Partitions[p.Partition] = kadm.PartitionDetail{Leader: p.Leader, LeaderEpoch: p.LeaderEpoch}
	}
	return detail, nil
}

// IsAllowed reports whether the user has a right on a topic. It is also true if the upstream does not say.
func IsAllowed(detail kadm.TopicDetail, operation kadm.ACLOperation) bool {
	return len(detail.AuthorizedOperations) == 0 || slices.Contains(detail.AuthorizedOperations, operation)
}

// createTopic creates a topic, or as a trial only asks whether it could. While the upstream refuses settings, it asks
// again with their fallbacks.
func (u *Client) createTopic(ctx context.Context, want TopicSpec, trial bool) error {
	raised, err := u.raisedSettings(ctx, want)
	if err != nil {
		return err
	}
	admin := kadm.NewClient(u.Client)
	ask := admin.CreateTopics
	if trial {
		ask = admin.ValidateCreateTopics
	}
	for settings := slices.Concat(raised, want.Settings); ; {
		responses, err := ask(ctx, want.Partitions, defaultReplicas, want.values(settings), want.Name)
		response := responses[want.Name]
		switch err = cmp.Or(response.Err, err); {
		case errors.Is(err, kerr.TopicAlreadyExists):
			return nil
		case errors.Is(err, kerr.TopicAuthorizationFailed), errors.Is(err, kerr.ClusterAuthorizationFailed):
			return TopicErrorf("upstream topic %q is missing, and the user lacks the right CREATE on it", want.Name)
		case response.Err == nil:
			return err
		case len(settings) == 0 || !mayBeAboutSettings(err):
			return TopicErrorf("upstream topic %q is missing, and cannot be created: %s%s",
				want.Name, cmp.Or(response.ErrMessage, err.Error()), want.advice(err))
		}
		settings = fallBack(settings, response.ErrMessage)
	}
}

func mayBeAboutSettings(err error) bool {
	return errors.Is(err, kerr.InvalidConfig) || errors.Is(err, kerr.PolicyViolation) ||
		errors.Is(err, kerr.InvalidRequest)
}

// fallBack moves to the next value of the setting that a refusal names, or else of the one that is least needed.
func fallBack(settings []Setting, refusal string) []Setting {
	words := strings.FieldsFunc(refusal, func(r rune) bool { return r != '.' && (r < 'a' || r > 'z') })
	i := slices.IndexFunc(settings, func(s Setting) bool {
		return slices.Contains(words, s.Name) || slices.Contains(words, s.Name+".")
	})
	if i < 0 {
		i = len(settings) - 1
	}
	if settings[i].Values = settings[i].Values[1:]; len(settings[i].Values) == 0 {
		return slices.Delete(settings, i, i+1)
	}
	return settings
}

func (want TopicSpec) values(settings []Setting) map[string]*string {
	values := map[string]*string{}
	if want.Compact != "" {
		values["cleanup.policy"] = &want.Compact
	}
	for _, s := range settings {
		values[s.Name] = &s.Values[0]
	}
	return values
}

func (want TopicSpec) advice(refusal error) string {
	if strings.HasPrefix(want.Name, config.ExpandSite(config.DefaultPositionsTopic, "")) && !kerr.IsRetriable(refusal) {
		return "; create it there, or choose another name with `positions_topic`"
	}
	return ""
}
