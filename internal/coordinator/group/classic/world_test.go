package classic

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"skerry/internal/coordinator/caller"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A world is a Machine with a clock, a log, and clients that remember their
// member id and generation, all in the group "g" unless told otherwise.
type world struct {
	t        *testing.T
	out      strings.Builder
	config   Config
	machine  *Machine
	now      time.Time
	log      [][2][]byte
	diskFull bool
	clients  map[string]*client
	waiting  map[Ticket]*client
	tickets  Ticket
}

type client struct {
	name, id   string
	generation int32
	instanceID *string
}

func newWorld(t *testing.T) *world {
	uuids := 0
	w := &world{t: t, now: time.Unix(1e9, 0), clients: map[string]*client{}, waiting: map[Ticket]*client{}}
	w.config = Config{
		Elsewhere:  func() (int, int) { return 0, 0 },
		MinSession: 6 * time.Second, MaxSession: 30 * time.Minute,
		MaxGroups: 100, MaxMembers: 100, MaxPending: 100, MaxGroupBytes: 1 << 20, MaxBytes: 1 << 20,
		NewUUID: func() string { uuids++; return strconv.Itoa(uuids) },
	}
	w.machine = New(w.config)
	return w
}

// options are the key=value words of a command.
type options map[string]string

func (o options) text(key, fallback string) string {
	if value, ok := o[key]; ok {
		return value
	}
	return fallback
}

func (o options) number(key string, fallback int) int {
	n, _ := strconv.Atoi(o.text(key, strconv.Itoa(fallback)))
	return n
}

func (o options) duration(key string, fallback time.Duration) time.Duration {
	d, _ := time.ParseDuration(o.text(key, fallback.String()))
	return d
}

func (o options) list(key, fallback string) []string {
	return strings.FieldsFunc(o.text(key, fallback), func(r rune) bool { return r == ',' })
}

func (w *world) exec(line string) {
	words := append(strings.Fields(line), "")
	verb, subject, o := words[0], words[1], options{}
	for _, word := range words {
		if key, value, ok := strings.Cut(word, "="); ok {
			o[key] = value
		}
	}
	switch verb {
	case "join": // CLIENT [v= id= instance= session= rebalance= type= protocols= topics= padding= reason=]
		w.join(w.sender(subject, o), o)
	case "sync": // CLIENT [assign=CLIENT:TEXT,... padding= protocol=]
		w.sync(w.sender(subject, o), o)
	case "leave": // CLIENT [v= reason=]
		w.leave(w.sender(subject, o), o)
	case "heartbeat":
		w.printf("%s", outcome(w.machine.Heartbeat(w.now, w.sender(subject, o).Member)))
	case "commit":
		w.printf("%s", outcome(w.machine.AdmitCommit(w.now, w.sender(subject, o).Member)))
	case "advance": // DURATION
		w.advance(options{"by": subject}.duration("by", 0))
	case "restart": // [delay= groups= members= pending= group-bytes= bytes=]
		w.restart(o)
	case "disk": // full | free
		w.diskFull = subject == "full"
	case "describe":
		w.describe(o.text("group", "g"))
	case "usage": // topics=
		w.usage(o.list("topics", ""))
	case "delete":
		record, err := w.machine.Delete(o.text("group", "g"))
		w.printf("%s", outcome(err))
		if err == nil {
			w.store(record)
		}
	default:
		w.t.Fatalf("unknown verb in %q", line)
	}
	w.advance(0)
}

func (w *world) printf(format string, args ...any) {
	w.out.WriteString("  " + strings.TrimSpace(fmt.Sprintf(format, args...)) + "\n")
}

func outcome(err error) string {
	if kafka, ok := errors.AsType[*kerr.Error](err); ok {
		return kafka.Message
	}
	return "ok"
}

type sender struct {
	caller.Member
	client *client
}

// sender is what a client would say of itself, unless group=, id=, instance= or gen= overrides it.
func (w *world) sender(name string, o options) sender {
	c := w.clients[name]
	if c == nil {
		c = &client{name: name, generation: -1}
		w.clients[name] = c
	}
	if instanceID, ok := o["instance"]; ok {
		c.instanceID = &instanceID
	}
	generation := int32(o.number("gen", int(c.generation)))
	return sender{
		caller.Member{
			Group: o.text("group", "g"), Generation: generation, MemberID: o.text("id", c.id), InstanceID: c.instanceID,
		}, c,
	}
}

func (w *world) ticket(from sender) Ticket {
	w.tickets++
	w.waiting[w.tickets] = from.client
	return w.tickets
}

// join defaults to version 3, which needs one request, or for a static member to the newest.
func (w *world) join(from sender, o options) {
	req := &kmsg.JoinGroupRequest{
		Version: 3, Group: from.Group, MemberID: from.MemberID, InstanceID: from.InstanceID,
		SessionTimeoutMillis:   int32(o.duration("session", 10*time.Second).Milliseconds()),
		RebalanceTimeoutMillis: int32(o.duration("rebalance", time.Minute).Milliseconds()),
		ProtocolType:           o.text("type", "consumer"),
		Reason:                 new(o["reason"]),
	}
	if from.InstanceID != nil {
		req.Version = 9
	}
	req.Version = int16(o.number("v", int(req.Version)))
	subscription := kmsg.ConsumerMemberMetadata{
		Topics: o.list("topics", "t"), UserData: make([]byte, o.number("padding", 0)),
	}
	metadata := subscription.AppendTo(nil)
	metadata = metadata[:o.number("truncate", len(metadata))]
	for _, name := range o.list("protocols", "range") {
		req.Protocols = append(req.Protocols, kmsg.JoinGroupRequestProtocol{Name: name, Metadata: metadata})
	}
	step := w.machine.Join(w.now, w.ticket(from), caller.Client{ID: from.client.name}, req)
	clear(metadata) // as a reused request buffer would
	w.finish(step)
}

func (w *world) sync(from sender, o options) {
	req := &kmsg.SyncGroupRequest{
		Version: int16(o.number("v", 3)), Group: from.Group, Generation: from.Generation,
		MemberID: from.MemberID, InstanceID: from.InstanceID,
	}
	if name, ok := o["protocol"]; ok {
		req.Protocol = &name
	}
	for _, pair := range o.list("assign", "") {
		name, text, _ := strings.Cut(pair, ":")
		req.GroupAssignment = append(req.GroupAssignment, kmsg.SyncGroupRequestGroupAssignment{
			MemberID:         w.sender(name, nil).MemberID,
			MemberAssignment: []byte(text + strings.Repeat(" ", o.number("padding", 0))),
		})
	}
	step := w.machine.Sync(w.now, w.ticket(from), req)
	for _, a := range req.GroupAssignment {
		clear(a.MemberAssignment)
	}
	w.finish(step)
}

func (w *world) leave(from sender, o options) {
	w.finish(w.machine.Leave(w.now, w.ticket(from), &kmsg.LeaveGroupRequest{
		Version: int16(o.number("v", 5)), Group: from.Group, MemberID: from.MemberID,
		Members: []kmsg.LeaveGroupRequestMember{
			{MemberID: from.MemberID, InstanceID: from.InstanceID, Reason: new(o["reason"])},
		},
	}))
}

func (w *world) advance(by time.Duration) {
	end := w.now.Add(by)
	for next := w.machine.NextDeadline(); !next.IsZero() && !next.After(end); next = w.machine.NextDeadline() {
		if next.After(w.now) {
			w.now = next
		}
		w.finish(w.machine.Tick(w.now))
	}
	w.now = end
}

func (w *world) restart(o options) {
	c := &w.config
	c.InitialDelay = o.duration("delay", c.InitialDelay)
	c.MaxGroups, c.MaxMembers, c.MaxPending =
		o.number("groups", c.MaxGroups), o.number("members", c.MaxMembers), o.number("pending", c.MaxPending)
	c.MaxGroupBytes, c.MaxBytes = o.number("group-bytes", c.MaxGroupBytes), o.number("bytes", c.MaxBytes)
	w.machine = New(*c)
	clear(w.waiting)
	for _, stored := range w.log {
		record, err := Decode(stored[0], stored[1])
		if err != nil {
			w.t.Fatalf("replay: %v", err)
		}
		w.machine.Apply(record)
	}
	w.machine.Resume(w.now)
}

func (w *world) store(r Record) bool {
	if w.diskFull {
		w.printf("record refused")
		return false
	}
	key, value := r.Encode()
	w.log = append(w.log, [2][]byte{key, value})
	w.machine.Apply(r)
	if r.Value != nil {
		w.printf("stored generation %d, members: %d", r.Value.Generation, len(r.Value.Members))
	}
	return true
}

func (w *world) finish(s *Step) {
	replies := s.Finish(s.Record != nil && w.store(*s.Record))
	if s.Exceeded != nil {
		w.printf("limit: %v", s.Exceeded)
	}
	for _, e := range s.Events {
		w.printf("rebalance: %s: %s %s", e.Cause, e.ID, e.Reason)
	}
	for _, reply := range replies {
		c := w.waiting[reply.To]
		if c == nil {
			w.t.Fatalf("ticket %d was answered twice", reply.To)
		}
		delete(w.waiting, reply.To)
		w.printf("%s <- %s", c.name, c.receive(reply.Response))
	}
}

func (c *client) receive(response kmsg.Response) string {
	switch r := response.(type) {
	case *kmsg.JoinGroupResponse:
		return "join " + c.joined(r)
	case *kmsg.SyncGroupResponse:
		return fmt.Sprintf("sync %s %s", outcome(kerr.ErrorForCode(r.ErrorCode)), r.MemberAssignment)
	case *kmsg.LeaveGroupResponse:
		if len(r.Members) > 0 {
			return "leave, for the member: " + outcome(kerr.ErrorForCode(r.Members[0].ErrorCode))
		}
		return "leave " + outcome(kerr.ErrorForCode(r.ErrorCode))
	}
	return fmt.Sprintf("%T", response)
}

func (c *client) joined(r *kmsg.JoinGroupResponse) string {
	c.id = r.MemberID
	if r.ErrorCode != 0 {
		return fmt.Sprintf("%s id=%s", outcome(kerr.ErrorForCode(r.ErrorCode)), r.MemberID)
	}
	c.generation = r.Generation
	text := fmt.Sprintf("ok id=%s gen=%d protocol=%s leader=%s", r.MemberID, r.Generation, *r.Protocol, r.LeaderID)
	var ids []string
	for _, m := range r.Members {
		ids = append(ids, m.MemberID)
	}
	if ids != nil {
		text += " members=" + strings.Join(ids, ",")
	}
	if r.SkipAssignment {
		text += " skip-assignment"
	}
	return text
}

func (w *world) describe(groupID string) {
	g, _ := w.machine.Describe(groupID)
	words := []string{g.State, g.ProtocolType, g.Protocol}
	for _, m := range g.Members {
		words = append(words, m.MemberID+":"+cmp.Or(string(m.MemberAssignment), "-"))
	}
	w.printf("%s", strings.Join(slices.DeleteFunc(words, func(word string) bool { return word == "" }), " "))
}

func (w *world) usage(topics []string) {
	unless := func(inUse func(string) bool) []string { return slices.DeleteFunc(slices.Clone(topics), inUse) }
	usage := w.machine.Usage("g")
	w.printf("may expire: %v, abandoned: %v", unless(usage.InUse), usage.Abandoned)
	if inUse, err := w.machine.AdmitOffsetDelete("g"); err != nil {
		w.printf("may be deleted: %s", outcome(err))
	} else {
		w.printf("may be deleted: %v", unless(inUse))
	}
}
