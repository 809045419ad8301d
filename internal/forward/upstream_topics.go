package forward

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A wantedTopic is an upstream topic, and how to make it if it is missing.
type wantedTopic struct {
	name       string
	partitions int32
	settings   map[string]*string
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
			return detail, topicErrorf("the upstream user lacks the right WRITE on topic %q", want.name)
		case detail.Err == nil:
			return detail, nil
		case !kerr.IsRetriable(detail.Err):
			return detail, topicErrorf("upstream topic %q: %w", want.name, detail.Err)
		case created: // brokers learn of a new topic a moment after their controller
			err = sleep(ctx, 2*pollInterval)
		case errors.Is(detail.Err, kerr.UnknownTopicOrPartition):
			err = u.create(ctx, want)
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

func (u *upstream) create(ctx context.Context, want wantedTopic) error {
	const defaultReplicas = -1
	response, err := kadm.NewClient(u.Client).CreateTopic(ctx, want.partitions, defaultReplicas, want.settings, want.name)
	switch {
	case response.Err == nil:
		return err
	case errors.Is(err, kerr.TopicAlreadyExists):
		return nil
	case errors.Is(err, kerr.TopicAuthorizationFailed), errors.Is(err, kerr.ClusterAuthorizationFailed):
		return topicErrorf("upstream topic %q is missing, and the user lacks the right CREATE on it", want.name)
	}
	return topicErrorf("upstream topic %q is missing, and cannot be created: %s", want.name, cmp.Or(response.ErrMessage, err.Error()))
}
