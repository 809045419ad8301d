package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/catalog/settings"
	"skerry/internal/health"
)

// Setting is one of a topic's or a group's settings.
type Setting struct {
	Name   string `json:"name"`
	Value  string `json:"value"`
	Source string `json:"source"` // "topic", "group", "broker" or "default"
}

// IsDefault reports whether neither the topic nor the broker sets it.
func (s Setting) IsDefault() bool { return s.Source == "default" }

// Readable returns the value, followed for a time or a size by what it comes to: "604800000 (7d)".
func (s Setting) Readable() string {
	n, err := strconv.ParseInt(s.Value, 10, 64)
	if err != nil || n <= 0 {
		return s.Value
	}
	if strings.HasSuffix(s.Name, ".bytes") && n >= 1<<10 {
		return fmt.Sprintf("%d (%s)", n, health.Bytes(n))
	}
	if strings.HasSuffix(s.Name, ".ms") {
		for _, unit := range []struct {
			name   string
			millis int64
		}{{"d", 86_400_000}, {"h", 3_600_000}, {"m", 60_000}, {"s", 1000}} {
			if n%unit.millis == 0 {
				return fmt.Sprintf("%d (%d%s)", n, n/unit.millis, unit.name)
			}
		}
	}
	return s.Value
}

// ParseSettings reads NAME=VALUE pairs. A setting in milliseconds or bytes may be given as 7d or 1GiB.
func ParseSettings(pairs []string) (map[string]*string, error) {
	parsed := map[string]*string{}
	for _, pair := range pairs {
		name, value, ok := strings.Cut(pair, "=")
		name = strings.TrimSpace(name)
		if !ok || name == "" {
			return nil, fmt.Errorf("--set %q: write NAME=VALUE, as in retention.ms=7d", pair)
		}
		if parsed[name] != nil {
			return nil, fmt.Errorf("--set gives %s twice", name)
		}
		value, err := settings.WithoutUnit(name, strings.TrimSpace(value))
		if err != nil {
			return nil, fmt.Errorf("--set %s: %w", name, err)
		}
		parsed[name] = &value
	}
	return parsed, nil
}

// topicSettings returns all of a topic's settings, by name.
func (c *Client) topicSettings(ctx context.Context, topic string) ([]Setting, error) {
	described, err := c.admin.DescribeTopicConfigs(ctx, topic)
	if err != nil {
		return nil, err
	}
	resource, err := described.On(topic, nil)
	if err := cmp.Or(err, resource.Err); err != nil {
		return nil, topicError("use", topic, err, resource.ErrMessage)
	}
	var settings []Setting
	for _, config := range resource.Configs {
		settings = append(settings, Setting{config.Key, config.MaybeValue(), sourceName(config.Source)})
	}
	slices.SortFunc(settings, func(a, b Setting) int { return cmp.Compare(a.Name, b.Name) })
	return settings, nil
}

func sourceName(source kmsg.ConfigSource) string {
	switch source {
	case kmsg.ConfigSourceDynamicTopicConfig:
		return "topic"
	case kmsg.ConfigSourceGroupConfig:
		return "group"
	case kmsg.ConfigSourceDefaultConfig:
		return "default"
	}
	return "broker"
}

func (c *Client) alterSettings(ctx context.Context, topic string, change TopicChange) error {
	var edits []kadm.AlterConfig
	for name, value := range change.Set {
		edits = append(edits, kadm.AlterConfig{Op: kadm.SetConfig, Name: name, Value: value})
	}
	for _, name := range change.Unset {
		edits = append(edits, kadm.AlterConfig{Op: kadm.DeleteConfig, Name: name})
	}
	if len(edits) == 0 {
		return nil
	}
	if err := c.checkUnset(ctx, topic, change.Unset); err != nil {
		return err
	}
	results, err := c.admin.AlterTopicConfigs(ctx, edits, topic)
	if err != nil {
		return err
	}
	result, err := results.On(topic, nil)
	return topicError("alter", topic, cmp.Or(err, result.Err), result.ErrMessage)
}

// checkUnset catches a misspelled name, because the protocol reports no error for removing an unknown setting.
func (c *Client) checkUnset(ctx context.Context, topic string, names []string) error {
	settings, err := c.topicSettings(ctx, topic)
	if err != nil {
		return err
	}
	for _, name := range names {
		if !slices.ContainsFunc(settings, func(s Setting) bool { return s.Name == name }) {
			return fmt.Errorf("topics have no setting %q; see `skerry topic describe %s`", name, topic)
		}
	}
	return nil
}

// GroupSettings returns all of a group's settings, by name. The group need not exist.
func (c *Client) GroupSettings(ctx context.Context, group string) (settings []Setting, err error) {
	resp, err := (&kmsg.DescribeConfigsRequest{
		Resources: []kmsg.DescribeConfigsRequestResource{
			{ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: group},
		},
	}).RequestWith(ctx, c.kafka)
	if err != nil {
		return nil, err
	}
	for _, r := range resp.Resources {
		if err := settingsError("read", group, r.ErrorCode, r.ErrorMessage); err != nil {
			return nil, err
		}
		for _, config := range r.Configs {
			settings = append(settings, Setting{config.Name, *cmp.Or(config.Value, new("")), sourceName(config.Source)})
		}
	}
	slices.SortFunc(settings, func(a, b Setting) int { return cmp.Compare(a.Name, b.Name) })
	return settings, nil
}

// AlterGroup changes the settings of a group of any kind, which need not exist.
func (c *Client) AlterGroup(ctx context.Context, group string, set map[string]*string, unset []string) error {
	known, err := c.GroupSettings(ctx, group)
	if err != nil {
		return err
	}
	resource := kmsg.IncrementalAlterConfigsRequestResource{
		ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: group,
	}
	for name, value := range set {
		resource.Configs = append(resource.Configs,
			kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: name, Value: value})
	}
	for _, name := range unset {
		if !slices.ContainsFunc(known, func(s Setting) bool { return s.Name == name }) {
			return fmt.Errorf("groups have no setting %q", name)
		}
		resource.Configs = append(resource.Configs,
			kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: name, Op: kmsg.IncrementalAlterConfigOpDelete})
	}
	resp, err := (&kmsg.IncrementalAlterConfigsRequest{
		Resources: []kmsg.IncrementalAlterConfigsRequestResource{resource},
	}).RequestWith(ctx, c.kafka)
	for i := 0; err == nil && i < len(resp.Resources); i++ {
		err = settingsError("change", group, resp.Resources[i].ErrorCode, resp.Resources[i].ErrorMessage)
	}
	return err
}

func settingsError(verb, group string, code int16, message *string) error {
	if code == 0 {
		return nil
	}
	return fmt.Errorf("cannot %s the settings of group %q: %w",
		verb, group, refusal(kerr.ErrorForCode(code), *cmp.Or(message, new(""))))
}

// MaxMessageBytes returns the largest batch that a topic takes, or 0 if the topic
// is yet to be made, or the user may write to it but not see its settings.
func (c *Client) MaxMessageBytes(ctx context.Context, topic string) (int, error) {
	settings, err := c.topicSettings(ctx, topic)
	for _, s := range settings {
		if s.Name == "max.message.bytes" {
			return strconv.Atoi(s.Value)
		}
	}
	if errors.Is(err, ErrNoTopic) || isDenial(err) {
		return 0, nil
	}
	return 0, err
}

// Retention returns the topic's retention.ms, unless the topic deletes nothing by age or the user may not know.
func (c *Client) Retention(ctx context.Context, topic string) (retention Setting, deletes bool) {
	settings, _ := c.topicSettings(ctx, topic)
	for _, s := range settings {
		switch s.Name {
		case "retention.ms":
			retention = s
		case "cleanup.policy":
			deletes = strings.Contains(s.Value, "delete")
		}
	}
	return retention, deletes && retention.Value != "-1"
}
