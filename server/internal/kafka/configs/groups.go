package configs

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/catalog"
	"skerry/internal/catalog/settings"
	"skerry/protocol"
	"skerry/server/internal/kafka/api"
)

func (d *configDescriber) findGroup(id string) (identity string, entries func() []settings.Entry, err error) {
	if id == "" {
		return "", nil, protocol.Errorf(kerr.InvalidRequest, "Group name must not be empty")
	}
	own := d.catalog.ConfiguredGroups()[id]
	return fmt.Sprintf("group %q", own), func() []settings.Entry { return d.layers.DescribeGroup(own) }, nil
}

func (h *handler) editGroupSettings(d *catalog.Draft, c *api.Client, e configEdit, steps []settings.Alteration) error {
	if e.ResourceName == "" {
		return protocol.Errorf(kerr.InvalidRequest, "Default group resources are not allowed.")
	}
	var before settings.Values
	if !e.replace {
		before = h.catalog.ConfiguredGroups()[e.ResourceName]
	}
	after, err := settings.AlterGroup(before, steps)
	if err != nil {
		return err
	}
	if err := h.checkDeadLetterRight(c, e.ResourceName, after); err != nil {
		return err
	}
	return d.SetGroupSettings(e.ResourceName, after)
}

// checkDeadLetterRight refuses settings that make the broker write dead letters to a topic that the client may not
// write to. Turning on copies needs the right too, since it changes what is written. The topic need not exist yet.
func (h *handler) checkDeadLetterRight(c *api.Client, groupID string, own settings.Values) error {
	if settings.CheckEachOfGroup(own) != nil {
		return nil // the catalog refuses them
	}
	before, after := h.catalog.Group(groupID), h.settings().ResolveGroup(own)
	topic := after.DeadLetterTopic
	changed := topic != before.DeadLetterTopic || after.CopyDeadLetters && !before.CopyDeadLetters
	if topic == "" || !changed || c.Need(api.WriteTopic, topic) == nil {
		return nil
	}
	return protocol.Errorf(kerr.TopicAuthorizationFailed,
		"Sending dead letters to a topic needs the right to write to it.")
}
