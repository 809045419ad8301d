package forward_test

import (
	"encoding/json"
	"testing"

	"skerry/internal/health"
)

func TestASiteReportsEvenWhenItsRouteIsStuck(t *testing.T) {
	centre := startCentre(t, "")
	centre.create("__skerry_positions.north", 1) // not compacted, which stops the route
	centre.startSite("north", "pattern = \".*\"\nreport_status = true\n[admin]\naddress = \"off\"")
	record := centre.readCount(health.FleetTopic, 1)[0]
	var report health.Report
	must(t, json.Unmarshal(record.Value, &report))
	same(t, []string{string(record.Key), report.Broker.Site, report.Forwarding.Routes[0].Name},
		[]string{"north", "north", "1"})
	same(t, record.Attrs.TimestampType(), 1)
}
