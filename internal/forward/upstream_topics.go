package forward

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

// A wantedTopic is an upstream topic, and how to make it if it is missing.
type wantedTopic struct {
	name       string
	partitions int32
	compact    string // its cleanup.policy, which it cannot do without, or empty
	atLeast    []floor
	settings   []setting // the most needed first
}

// A setting has values in the order of preference. After the last, the topic does without it.
type setting struct {
	name   string
	values []string
}

// smallSegments let compaction start early. Some hosted services allow no less than the second size.
var smallSegments = setting{"segment.bytes", []string{"1048576", "52428800"}}

const defaultReplicas = -1

var errNoRight = errors.New("the upstream user lacks the right")

func lacksRight(operation kadm.ACLOperation, topic string) error {
	return fmt.Errorf("%w %s on topic %q", errNoRight, operation, topic)
}

// A topicError is the upstream's refusal of one topic, which need not stop others.
type topicError struct{ error }

func topicErrorf(format string, args ...any) error { return topicError{fmt.Errorf(format, args...)} }

// ensure finds or creates a topic that the user may write to.
func (u *upstream) ensure(ctx context.Context, want wantedTopic) (kadm.TopicDetail, error) {
	for created := false; ; created = true {
		detail, err := u.describe(ctx, want.name)
		switch {
		case err != nil:
			return detail, err
		case errors.Is(detail.Err, kerr.TopicAuthorizationFailed), detail.Err == nil && !may(detail, kadm.OpWrite):
			return detail, topicError{lacksRight(kadm.OpWrite, want.name)}
		case detail.Err == nil:
			return detail, nil
		case !kerr.IsRetriable(detail.Err):
			return detail, topicErrorf("upstream topic %q: %w%s", want.name, detail.Err, want.advice(detail.Err))
		case created: // brokers learn of a new topic a moment after their controller
			err = retry.Sleep(ctx, metadataRetry)
		case errors.Is(detail.Err, kerr.UnknownTopicOrPartition):
			err = u.create(ctx, want, false)
		}
		if err != nil {
			return detail, err
		}
	}
}

// describe goes past the client's cache of metadata, which would repeat that a new topic is missing.
func (u *upstream) describe(ctx context.Context, name string) (kadm.TopicDetail, error) {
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

// may is true, too, if the upstream does not say.
func may(detail kadm.TopicDetail, operation kadm.ACLOperation) bool {
	return len(detail.AuthorizedOperations) == 0 || slices.Contains(detail.AuthorizedOperations, operation)
}

// create makes a topic, or as a trial only asks whether it could. It asks again with less while settings are refused.
func (u *upstream) create(ctx context.Context, want wantedTopic, trial bool) error {
	raised, err := u.raise(ctx, want)
	if err != nil {
		return err
	}
	admin := kadm.NewClient(u.Client)
	ask := admin.CreateTopics
	if trial {
		ask = admin.ValidateCreateTopics
	}
	for settings := slices.Concat(raised, want.settings); ; {
		responses, err := ask(ctx, want.partitions, defaultReplicas, want.values(settings), want.name)
		response := responses[want.name]
		switch err = cmp.Or(response.Err, err); {
		case errors.Is(err, kerr.TopicAlreadyExists):
			return nil
		case errors.Is(err, kerr.TopicAuthorizationFailed), errors.Is(err, kerr.ClusterAuthorizationFailed):
			return topicErrorf("upstream topic %q is missing, and the user lacks the right CREATE on it", want.name)
		case response.Err == nil:
			return err
		case len(settings) == 0 || !mayBlameSettings(err):
			return topicErrorf("upstream topic %q is missing, and cannot be created: %s%s",
				want.name, cmp.Or(response.ErrMessage, err.Error()), want.advice(err))
		}
		settings = withLess(settings, response.ErrMessage)
	}
}

func mayBlameSettings(err error) bool {
	return errors.Is(err, kerr.InvalidConfig) || errors.Is(err, kerr.PolicyViolation) || errors.Is(err, kerr.InvalidRequest)
}

// withLess falls back in the setting that a refusal names, or else in the one that is least needed.
func withLess(settings []setting, refusal string) []setting {
	words := strings.FieldsFunc(refusal, func(r rune) bool { return r != '.' && (r < 'a' || r > 'z') })
	i := slices.IndexFunc(settings, func(s setting) bool {
		return slices.Contains(words, s.name) || slices.Contains(words, s.name+".")
	})
	if i < 0 {
		i = len(settings) - 1
	}
	if settings[i].values = settings[i].values[1:]; len(settings[i].values) == 0 {
		return slices.Delete(settings, i, i+1)
	}
	return settings
}

func (want wantedTopic) values(settings []setting) map[string]*string {
	values := map[string]*string{}
	if want.compact != "" {
		values["cleanup.policy"] = &want.compact
	}
	for _, s := range settings {
		values[s.name] = &s.values[0]
	}
	return values
}

func (want wantedTopic) advice(refusal error) string {
	if strings.HasPrefix(want.name, config.ExpandSite(config.DefaultPositionsTopic, "")) && !kerr.IsRetriable(refusal) {
		return "; create it there, or choose another name with `positions_topic`"
	}
	return ""
}
