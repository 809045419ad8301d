package forward

import (
	"context"
	"errors"
	"slices"

	"skerry/internal/config"
	"skerry/internal/forward/position"
	"skerry/internal/forward/setaside"
	"skerry/internal/forward/upstream"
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
	ctx, cancel := context.WithTimeout(ctx, upstream.MinTimeout)
	defer cancel()
	up, err := upstream.Connect(ctx, &section, site, nil, new(upstream.Clock))
	if err != nil {
		return err
	}
	defer up.Disconnect()
	if _, err := up.ClusterID(ctx); err != nil {
		return up.Explain(err)
	}
	var failures []error
	if site != "" && !section.AtLeastOnce {
		failures = append(failures, up.TryTransactionalID(ctx, transactionalID(site, section.Name)))
	}
	if site != "" {
		failures = append(failures, up.TryTopic(ctx, position.TopicSpec(section.PositionsName(site)), true))
	}
	if section.ReportStatus {
		failures = append(failures, up.TryTopic(ctx, fleetTopic, false))
	}
	for _, name := range upstreamNames(&section, site, localTopics) {
		failures = append(failures, up.TryTopic(ctx, upstream.TopicSpec{Name: name, Partitions: 1}, false))
	}
	if ctx.Err() != nil {
		return up.Explain(ctx.Err())
	}
	return errors.Join(failures...)
}

func upstreamNames(section *config.Forward, site string, localTopics []string) (names []string) {
	if site == "" && config.ExpandSite(section.Rename, "") != section.Rename {
		return nil
	}
	for _, topic := range slices.Concat(section.Topics, localTopics) {
		if section.Takes(topic) && topic != setaside.Topic {
			names = append(names, section.UpstreamName(site, topic))
		}
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == health.FleetTopic })
}
