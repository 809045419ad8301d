package upstream

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// TryTransactionalID finds the id's coordinator, which needs Describe. Write implies that, and cannot be asked about.
func (u *Client) TryTransactionalID(ctx context.Context, id string) error {
	const transaction = 1
	request := kmsg.NewPtrFindCoordinatorRequest()
	request.CoordinatorType, request.CoordinatorKey, request.CoordinatorKeys = transaction, id, []string{id}
	response, err := request.RequestWith(ctx, u.Client)
	if err == nil {
		err = kerr.ErrorForCode(response.ErrorCode)
		if len(response.Coordinators) > 0 {
			err = kerr.ErrorForCode(response.Coordinators[0].ErrorCode)
		}
	}
	if err == nil || kerr.IsRetriable(err) { // A cluster has no coordinator before its first transaction.
		return nil
	}
	return ExplainProducerID(err, id)
}

// TryTopic checks that the user may create or write to a topic, and changes nothing.
func (u *Client) TryTopic(ctx context.Context, want TopicSpec, isPositions bool) error {
	topic, err := u.DescribeTopic(ctx, want.Name)
	switch {
	case err != nil:
		return u.Explain(err)
	case errors.Is(topic.Err, kerr.UnknownTopicOrPartition):
		return u.createTopic(ctx, want, true)
	case errors.Is(topic.Err, kerr.TopicAuthorizationFailed), topic.Err == nil && !IsAllowed(topic, kadm.OpWrite):
		return LacksRight(kadm.OpWrite, want.Name)
	case topic.Err != nil:
		return fmt.Errorf("upstream topic %q: %w", want.Name, topic.Err)
	case !isPositions:
		return nil
	case !IsAllowed(topic, kadm.OpRead):
		return LacksRight(kadm.OpRead, want.Name)
	}
	return u.CheckCompacted(ctx, want.Name)
}
