package health

import "fmt"

// largestTopic is the one that takes the most of the disk.
func (f *Facts) largestTopic() (largest Topic) {
	for _, t := range f.Survey.Topics {
		if t.LocalBytes > largest.LocalBytes {
			largest = t
		}
	}
	return largest
}

// adviseOnCompacted replaces advice to lower the retention, if that has no effect on the largest topic.
func (f *Facts) adviseOnCompacted(finding *Finding) {
	if t := f.largestTopic(); t.OnlyCompacted && !t.Internal {
		finding.Advice = fmt.Sprintf("%s is compacted, so retention does not apply to it. Its superseded records go by "+
			"themselves, unless min.compaction.lag.ms, an open transaction or a queue keeps them. If that is not enough, "+
			"free the volume, or give up its oldest keys with cleanup.policy=compact,delete and a retention.bytes.", quote(t.Name))
	}
}
