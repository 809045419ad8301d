package api

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/catalog"
	"skerry/internal/settings"
	"skerry/protocol"
)

func (d *configDescriber) findGroup(id string) (identity string, entries func() []settings.Entry, err error) {
	if id == "" {
		return "", nil, protocol.Errorf(kerr.InvalidRequest, "Group name must not be empty")
	}
	own := d.Catalog.ConfiguredGroups()[id]
	return fmt.Sprintf("group %q", own), func() []settings.Entry { return d.layers.DescribeGroup(own) }, nil
}

func (b *Broker) editGroupSettings(d *catalog.Draft, e configEdit, steps []settings.Alteration) error {
	if e.ResourceName == "" {
		return protocol.Errorf(kerr.InvalidRequest, "Default group resources are not allowed.")
	}
	var before settings.Values
	if !e.replace {
		before = b.Catalog.ConfiguredGroups()[e.ResourceName]
	}
	after, err := settings.AlterGroup(before, steps)
	if err != nil {
		return err
	}
	return d.SetGroupSettings(e.ResourceName, after)
}
