package forward

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/config"
	"skerry/internal/health"
)

// Try connects to a section's upstream, logs in, and asks for each right that forwarding needs.
// It changes nothing there, and starts no transaction, so it is safe beside a box that is forwarding.
// It tries the topics that the section names, and those of localTopics that its pattern takes.
// Without a site, it leaves out the names that are made from one.
func Try(ctx context.Context, section config.Forward, site string, localTopics []string) error {
	if site == "" && config.ExpandSite(section.Auth.User, "") != section.Auth.User {
		return errors.New("the user is named after the site, and `site` is not set")
	}
	ctx, cancel := context.WithTimeout(ctx, minPatience)
	defer cancel()
	up, err := connect(ctx, &section, site, nil, new(upstreamClock))
	if err != nil {
		return err
	}
	defer up.close()
	if _, err := up.clusterID(ctx); err != nil {
		return up.explain(err)
	}
	var failures []error
	if site != "" && !section.AtLeastOnce {
		failures = append(failures, up.tryTransactionalID(ctx, transactionalID(site, section.Name)))
	}
	if site != "" {
		failures = append(failures, up.tryTopic(ctx, wantedBook(section.PositionsName(site)), true))
	}
	if section.ReportStatus {
		failures = append(failures, up.tryTopic(ctx, wantedFleet, false))
	}
	for _, name := range upstreamNames(&section, site, localTopics) {
		failures = append(failures, up.tryTopic(ctx, wantedTopic{name: name, partitions: 1}, false))
	}
	if ctx.Err() != nil {
		return up.explain(ctx.Err())
	}
	return errors.Join(failures...)
}

func upstreamNames(section *config.Forward, site string, localTopics []string) (names []string) {
	if site == "" && config.ExpandSite(section.Rename, "") != section.Rename {
		return nil
	}
	for _, topic := range slices.Concat(section.Topics, localTopics) {
		if section.Takes(topic) && topic != RefusedTopic {
			names = append(names, section.UpstreamName(site, topic))
		}
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == health.FleetTopic })
}

// tryTransactionalID finds the id's coordinator, which needs Describe. Write implies that, and cannot be asked about.
func (u *upstream) tryTransactionalID(ctx context.Context, id string) error {
	const transaction = 1
	request := kmsg.NewPtrFindCoordinatorRequest()
	request.CoordinatorType, request.CoordinatorKey, request.CoordinatorKeys = transaction, id, []string{id}
	response, err := request.RequestWith(ctx, u.Client)
	if err == nil {
		if err = kerr.ErrorForCode(response.ErrorCode); len(response.Coordinators) > 0 {
			err = kerr.ErrorForCode(response.Coordinators[0].ErrorCode)
		}
	}
	if err == nil || kerr.IsRetriable(err) { // a cluster has no coordinator before its first transaction
		return nil
	}
	return explainProducerID(err, id)
}

func (u *upstream) tryTopic(ctx context.Context, want wantedTopic, isBook bool) error {
	topic, err := u.describe(ctx, want.name)
	switch {
	case err != nil:
		return u.explain(err)
	case errors.Is(topic.Err, kerr.UnknownTopicOrPartition):
		return u.create(ctx, want, true)
	case errors.Is(topic.Err, kerr.TopicAuthorizationFailed), topic.Err == nil && !may(topic, kadm.OpWrite):
		return lacksRight(kadm.OpWrite, want.name)
	case topic.Err != nil:
		return fmt.Errorf("upstream topic %q: %w", want.name, topic.Err)
	case !isBook:
		return nil
	case !may(topic, kadm.OpRead):
		return lacksRight(kadm.OpRead, want.name)
	}
	return u.checkCompacted(ctx, want.name)
}
