//go:build conformance

package differential

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"net"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/protocol"
)

// node is a response, or a part of one: a value, or children under their labels.
// A label is ".Field" in a structure and "[key]" in a list.
type node struct {
	value    string
	children map[string]*node
}

var (
	// keyFields identify an element of a list, so that its place does not matter.
	// A list whose elements have none of them is compared in order.
	keyFields = []string{
		"Topic", "TopicID", "Partition", "Group", "GroupID", "MemberID", "InstanceID", "ResourceType", "ResourceName",
		"Type", "Name", "Key", "ApiKey", "TransactionalID", "ProducerID", "User", "Mechanism",
	}
	// orderedLists are compared in order although their elements have keys.
	orderedLists = map[string]bool{"ConfigSynonyms": true, "Batches": true, "Records": true, "Headers": true}

	anyRun   = regexp.MustCompile(`run\d{6}-`)
	memberID = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[\w-]{22}$`)
)

func (c *client) describe(response any) *node {
	return c.describeValue("", reflect.ValueOf(response))
}

func (c *client) describeValue(field string, v reflect.Value) *node {
	switch value := v.Interface().(type) {
	case kmsg.Tags:
		return &node{value: fmt.Sprintf("%x", value.AppendEach(nil))}
	case [16]byte:
		return &node{value: c.normalID(value)}
	case []byte:
		if (field == "RecordBatches" || field == "Records" && isWholeBatch(value)) && value != nil {
			return c.describeValue(field, reflect.ValueOf(c.splitBatches(value)))
		}
		return &node{value: describeBytes(value)}
	case string:
		return &node{value: strconv.Quote(c.normalString(field, value))}
	}
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		if v.IsNil() {
			return &node{value: "null"}
		}
		return c.describeValue(field, v.Elem())
	case reflect.Struct:
		n := &node{value: "{}", children: map[string]*node{}}
		for field, value := range v.Fields() {
			n.children["."+field.Name] = c.describeValue(field.Name, value)
		}
		return n
	case reflect.Slice:
		return c.describeList(field, v)
	default:
		if v.CanInt() {
			return &node{value: c.normalNumber(field, v.Int())}
		}
		return &node{value: fmt.Sprint(v)}
	}
}

func (c *client) describeList(field string, list reflect.Value) *node {
	// kmsg decodes an empty list as nil only where the list cannot be null.
	n := &node{value: "[]", children: map[string]*node{}}
	if list.IsNil() && nullable[list.Type()] {
		n.value = "null"
	}
	for i := range list.Len() {
		element := c.describeValue(field, list.Index(i))
		key, keyed := element.key()
		if anyRun.MatchString(key) {
			continue // another run's topic or group
		}
		if field == "Partitions" && element.children == nil {
			key, keyed = element.value, true
		}
		if !keyed || orderedLists[field] {
			key = strconv.Itoa(i)
		}
		n.add("["+key+"]", element)
	}
	return n
}

// add puts an element in a list. A topic's partitions may be spread over several entries, which count as one.
func (n *node) add(label string, element *node) {
	switch earlier := n.children[label]; {
	case earlier == nil:
		n.children[label] = element
	case earlier.children[".Partitions"] != nil && earlier.children[".ErrorCode"] == nil:
		for label, partition := range element.children[".Partitions"].children {
			earlier.children[".Partitions"].add(label, partition)
		}
	default:
		n.add(label+"[again]", element)
	}
}

// nullable holds the lists in responses for which null and empty differ.
var nullable = map[reflect.Type]bool{
	reflect.TypeFor[[]kmsg.FetchResponseTopicPartitionAbortedTransaction](): true,
	reflect.TypeFor[[]kmsg.CreateTopicsResponseTopicConfig]():               true,
}

func (n *node) key() (key string, keyed bool) {
	var parts []string
	for _, field := range keyFields {
		child := n.children["."+field]
		if child == nil {
			continue
		}
		keyed = true
		isID := field == "TopicID" || field == "ProducerID" // which identifies only what has no name
		value := strings.Trim(child.value, `"`)
		if value != "" && value != "null" && value != "no id" && (!isID || parts == nil) {
			parts = append(parts, value)
		}
	}
	return strings.Join(parts, " "), keyed
}

func (n *node) errorCodes() (codes []string) {
	for _, label := range slices.Sorted(maps.Keys(n.children)) {
		if label == ".ErrorCode" {
			codes = append(codes, n.children[label].value)
		}
		codes = append(codes, n.children[label].errorCodes()...)
	}
	return codes
}

// alias gives an id that the broker chose a name that is the same on both sides.
func (c *client) alias(kind string, id any, name string) {
	if key := fmt.Sprint(kind, id); c.aliases[key] == "" {
		c.aliases[key] = name
	}
}

func (c *client) normalID(id [16]byte) string {
	if id == [16]byte{} {
		return "no id"
	}
	if name, ok := c.aliases[fmt.Sprint("topic", id)]; ok {
		return name
	}
	return "a new id"
}

func (c *client) normalString(field, s string) string {
	switch field {
	case "ClusterID":
		return memberID.ReplaceAllString(s, "<cluster id>")
	case "MemberID", "LeaderID", "Leader":
		if name, ok := c.aliases["member"+s]; ok {
			s = memberID.ReplaceAllString(s, "<"+name+">")
		}
		s = memberID.ReplaceAllString(s, "<a new id>")
	}
	return c.normalText(s)
}

func (c *client) normalText(s string) string {
	return strings.NewReplacer(c.prefix, "", c.broker.dataDir, "<data directory>", c.broker.addr, "<address>").
		Replace(s)
}

func (c *client) normalNumber(field string, n int64) string {
	text := strconv.FormatInt(n, 10)
	_, port, _ := net.SplitHostPort(c.broker.addr)
	switch {
	case field == "Port" && text == port:
		return "<port>"
	case field == "UsableBytes" && n > 0:
		return "<free space>"
	case field == "SessionID" && n != 0:
		c.alias("session", text, fmt.Sprint("session ", len(c.aliases)))
		return c.aliases["session"+text]
	case field == "ProducerID" && n >= 0:
		if name, ok := c.aliases["producer"+text]; ok {
			return name
		}
		return "a new id"
	case strings.Contains(field, "Time") && n >= c.began.UnixMilli() && n <= time.Now().UnixMilli():
		return "<now>"
	}
	return text
}

func describeBytes(b []byte) string {
	switch {
	case b == nil:
		return "null"
	case len(b) > 32:
		return fmt.Sprintf("%d bytes %.4x", len(b), sha256.Sum256(b))
	default:
		return strconv.Quote(string(b))
	}
}

// fetched is the records of a Fetch response. A checksum covers the producer id and the time, so it is checked and not
// compared.
type fetched struct {
	Batches []fetchedBatch
	Partial bool
}

type fetchedBatch struct {
	Header     kmsg.RecordBatch
	ChecksumOK bool
	Records    []protocol.Record
}

func (c *client) splitBatches(data []byte) (all fetched) {
	for len(data) >= protocol.BatchHeaderSize && protocol.Batch(data).Size() <= len(data) {
		raw := protocol.Batch(data[:protocol.Batch(data).Size()])
		batch := fetchedBatch{ChecksumOK: raw.ChecksumOK()}
		c.must(batch.Header.ReadFrom(raw))
		batch.Header.CRC = 0
		c.must(raw.Records(func(r protocol.Record) bool {
			r.Key, r.Value, r.Headers = slices.Clone(r.Key), slices.Clone(r.Value), slices.Clone(r.Headers)
			for i, h := range r.Headers {
				r.Headers[i] = protocol.RecordHeader{Key: slices.Clone(h.Key), Value: slices.Clone(h.Value)}
			}
			batch.Records = append(batch.Records, r)
			return true
		}))
		all.Batches, data = append(all.Batches, batch), data[len(raw):]
	}
	all.Partial = len(data) > 0
	return all
}

func isWholeBatch(data []byte) bool { return protocol.Batch(data).ChecksumOK() }
