package broker

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/auth/acl"
	"skerry/internal/base/memory"
	"skerry/internal/catalog"
	"skerry/internal/catalog/topicname"
	"skerry/protocol"
)

// These errors have no message, so that a client shows its own.
var (
	errUnknownPartition = &protocol.Error{Code: kerr.UnknownTopicOrPartition.Code}
	errUnknownTopicID   = &protocol.Error{Code: kerr.UnknownTopicID.Code}
)

// FindTopic looks up a topic to which the caller needs a right, by name or by id, without allocating.
// It also returns the error for any partition that the result lacks; a nil topic lacks them all.
// A caller without the right gets the same error whether or not a topic has the name.
func (s *State) FindTopic(
	c *Caller, right acl.Right, name []byte, id [16]byte, byID bool,
) (topic *catalog.Topic, missing error) {
	if byID {
		topic = s.Catalog.TopicByID(id)
	} else {
		topic = s.Catalog.TopicByBytes(name)
	}
	var denial error
	switch {
	case topic != nil:
		denial = c.NeedCached(right, topic.Name)
	case byID:
		return nil, errUnknownTopicID
	case !c.Unrestricted():
		denial = c.Need(right, string(name))
	}
	if denial != nil {
		return nil, denial
	}
	return topic, errUnknownPartition
}

// AutoCreate creates topics with the default settings in one commit, and returns an error or nil for each.
// The door has checked auto.create.topics.enable, and [Caller.NeedToCreate] for each name.
func (s *State) AutoCreate(ctx context.Context, c *Caller, names ...string) []error {
	errs := s.Catalog.Edit(ctx, catalog.Commit, len(names), func(d *catalog.Draft, i int) error {
		partitions, own := s.Catalog.Defaults(names[i], nil)
		_, err := d.Create(names[i], partitions, own)
		return err
	})
	for i, err := range errs {
		if err != nil {
			s.Log.Debug("cannot create topic", "topic", names[i], "error", err)
		} else {
			s.NoteCreated(c, memory.Topics, names[i])
		}
	}
	return errs
}

// findOrCreate returns a topic that the caller may write to, and creates the topic if the settings allow that.
func (s *State) findOrCreate(ctx context.Context, c *Caller, name string) (*catalog.Topic, error) {
	if err := c.NeedCached(writeTopic, name); err != nil {
		return nil, err
	}
	if topic := s.Catalog.Topic(name); topic != nil {
		return topic, nil
	}
	if !s.Settings().AutoCreateTopics || topicname.IsInternal(name) {
		return nil, errUnknownPartition
	}
	if err := c.NeedToCreate(name); err != nil {
		return nil, err
	}
	err := s.AutoCreate(ctx, c, name)[0]
	if topic := s.Catalog.Topic(name); topic != nil { // another caller may have created it first
		return topic, nil
	}
	return nil, cmp.Or[error](err, errUnknownPartition)
}
