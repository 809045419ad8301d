package settings

import (
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/protocol"
)

// An Alteration is one step of IncrementalAlterConfigs.
type Alteration struct {
	Op          kmsg.IncrementalAlterConfigOp
	Name, Value string
}

// AlterTopic returns a copy of a topic's own settings with the steps taken. It does not check the result.
func AlterTopic(own Values, steps []Alteration) (Values, error) {
	return topicTable.alter(own, steps, wrongType)
}

// AlterGroup is AlterTopic for a group.
func AlterGroup(own Values, steps []Alteration) (Values, error) {
	return groupTable.alter(own, steps, wrongType)
}

func wrongType(step Alteration) error {
	return protocol.Errorf(kerr.InvalidConfig, "Can't %v to key %s because its type is not LIST.", step.Op, step.Name)
}

// AlterBroker is AlterTopic for the dynamic settings of the broker or the cluster.
func AlterBroker(dynamic Values, steps []Alteration) (Values, error) {
	return brokerTable.alter(dynamic, steps, func(step Alteration) error {
		return protocol.Errorf(kerr.InvalidConfig, "Config value %s is not allowed for config key: %s",
			strings.ToLower(step.Op.String()), step.Name)
	})
}

func (t table) alter(before Values, steps []Alteration, notAList func(Alteration) error) (Values, error) {
	after := Values{}
	maps.Copy(after, before)
	for _, step := range steps {
		switch step.Op {
		case kmsg.IncrementalAlterConfigOpSet:
			after[step.Name] = step.Value
		case kmsg.IncrementalAlterConfigOpDelete:
			delete(after, step.Name)
		case kmsg.IncrementalAlterConfigOpAppend, kmsg.IncrementalAlterConfigOpSubtract:
			s := t.byName[step.Name]
			if s == nil || s.kind != list {
				return nil, notAList(step)
			}
			current, set := after[s.name]
			if !set {
				current = s.preset
			}
			after[s.name] = alterList(current, step)
		default:
			return nil, protocol.Errorf(kerr.InvalidRequest, "Unknown operation %d for config key: %s",
				int8(step.Op), step.Name)
		}
	}
	return after, nil
}

func alterList(current string, step Alteration) string {
	if step.Op == kmsg.IncrementalAlterConfigOpAppend {
		return strings.Join(splitList(strings.Join(append(splitList(current), step.Value), ",")), ",")
	}
	unwanted := slices.Sorted(slices.Values(splitList(step.Value)))
	return strings.Join(slices.DeleteFunc(splitList(current), func(item string) bool {
		_, found := slices.BinarySearch(unwanted, item)
		return found
	}), ",")
}
