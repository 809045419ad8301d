//go:build conformance

package conformance

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/testkit/launch"
)

// Names that would run as script, or reorder the page, if they were not kept as text.
// A topic's name cannot hold markup, but it can be long, or mean something to JavaScript.
const (
	hostileGroup  = `<img src=x onerror="window.owned=1">&amp;#?=/../` + "\u202e\x1b"
	hostileClient = `</td><script>window.owned=1</script>`
	hostileTopic  = "__proto__"

	hostileGroupShown = `<img src=x onerror="window.owned=1">&amp;#?=/../\u202e\u001b`
)

func TestConsole(t *testing.T) {
	b := startBroker(t)
	page := startBrowser(t)
	resize := func(width int) {
		page.call("Emulation.setDeviceMetricsOverride",
			object{"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": false}, nil)
	}
	resize(1280)
	page.call("Page.navigate", object{"url": "http://" + b.AdminAddr}, nil)
	page.awaitText("body", "Healthy", "There are no groups.", "Nothing measured")

	makeTrouble(t, b)
	page.click("#span [value='300']") // which also refreshes at once

	t.Log("findings, charts and lists show what happened")
	page.awaitText("#findings", "<img src=x", "What to do")
	page.awaitText("#verdict", "finding")
	page.await(`[...document.querySelectorAll("figure")].every(f => f.querySelector("polyline, rect"))`, "true")
	page.await(`/NaN|undefined|Infinity/.test(document.querySelector("main").outerHTML)`, "false")
	page.awaitText("#topics", hostileTopic, "all local")
	page.awaitText("#groups", hostileGroupShown, "30 lost")

	t.Log("rows open, and a long table grows on request")
	page.click("[data-key='topic " + hostileTopic + "']")
	page.awaitText("#topics .details", "Show more (8 left)", "\t40\t1,000\t")
	page.click("#topics .details .more button")
	page.await(`document.querySelectorAll("#topics .details table > tbody > tr").length == 20`, "true")
	page.click("#groups .name button")
	page.awaitText("#groups .details", hostileTopic, hostileClient+" joined", hostileClient+" left")

	t.Log("names stay text")
	wantEqual(t, "elements made from names",
		page.evaluate(`document.querySelectorAll("main :is(img, script)").length`), "0")
	wantEqual(t, "what their script set", page.evaluate(`window.owned`), "undefined")

	t.Log("it fits a phone, and follows a dark theme")
	resize(40) // narrower than a chart's axis
	page.await(`document.querySelector(".grid").getAttribute("x2") == 1`, "true")
	resize(360)
	page.await(
		`[document.documentElement, ...document.querySelectorAll(".card")].every(e => e.scrollWidth <= e.clientWidth)`,
		"true")
	const background = `getComputedStyle(document.body).backgroundColor`
	light := page.evaluate(background)
	page.call("Emulation.setEmulatedMedia",
		object{"features": []object{{"name": "prefers-color-scheme", "value": "dark"}}}, nil)
	page.await(fmt.Sprintf("%s != %q", background, light), "true")

	t.Log("the filter narrows a list")
	page.evaluate(`document.querySelector("#topics input").focus()`)
	page.call("Input.insertText", object{"text": "no such"}, nil)
	page.awaitText("#topics", "No topic matches.")
	wantEqual(t, "the browser's complaints", page.complaints, nil)

	t.Log("the policy refuses markup from a string")
	page.await(`document.body.innerHTML = "<b>"`, "TrustedHTML")

	t.Log("a broker that stops is not shown as healthy, and the page recovers with it")
	check(t, b.Stop())
	page.click("#span [value='900']")
	page.awaitText("#trouble", "not answering", "These figures are from")
	check(t, b.Restart(t.Context()))
	page.click("#span [value='300']")
	page.await(`document.querySelector("#trouble").hidden`, "true")
}

// makeTrouble leaves a group whose next 30 records have been deleted.
func makeTrouble(t *testing.T, b *launch.Broker) {
	createTopic(t, b, hostileTopic, 20, nil)
	createTopic(t, b, strings.Repeat("w", 249), 1, nil)
	records := make([]*kgo.Record, 1000)
	for i := range records {
		records[i] = &kgo.Record{Topic: hostileTopic, Value: []byte("reading")}
	}
	producer := newClient(t, b)
	produce(t, producer, records...)

	member := newClient(t, b, kgo.ConsumerGroup(hostileGroup), kgo.ClientID(hostileClient),
		kgo.ConsumeTopics(hostileTopic), kgo.DisableAutoCommit())
	check(t, member.CommitRecords(stepContext(t), poll(t, member, 10)...))
	member.Close()

	deletion := kmsg.NewPtrDeleteRecordsRequest()
	deletion.Topics = []kmsg.DeleteRecordsRequestTopic{
		{Topic: hostileTopic, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: 40}}},
	}
	_, err := deletion.RequestWith(stepContext(t), producer)
	check(t, err)
}
