package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"time"

	"skerry/internal/config"
	"skerry/internal/group/history"
)

const (
	// adminTimeout is short because the rest of the answer is waiting.
	adminTimeout   = 2 * time.Second
	maxReportBytes = 4 << 20
)

// ErrNoAdminPort says that the admin port is off.
var ErrNoAdminPort = errors.New("the broker's configuration has no admin port")

// adminAddress returns the admin port of the broker at an address. A
// configuration counts only if it is that broker's.
func (t Target) adminAddress(broker string) (string, error) {
	if address := cmp.Or(t.Admin, os.Getenv("SKERRY_ADMIN")); address != "" {
		return address, CheckAdminAddress(address)
	}
	c, err := config.Load(cmp.Or(t.ConfigFile, config.Find()), config.Overrides{})
	switch {
	case err != nil || c.LocalAddress() != broker:
		return "", errors.New("pass the broker's admin port with --admin HOST:PORT")
	case c.AdminAddress == "":
		return "", ErrNoAdminPort
	}
	return c.LocalAdminAddress(), nil
}

// Rebalances asks the admin port why a group has rebalanced, which no Kafka API tells.
func (c *Client) Rebalances(ctx context.Context, t Target, group string) ([]history.Rebalance, error) {
	ctx, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	var report history.Report
	err := c.askAdminPort(ctx, t, "/api/rebalances?"+url.Values{"group": {group}}.Encode(), &report)
	return report.Rebalances, err
}

// askAdminPort asks about the broker's groups.
func (c *Client) askAdminPort(ctx context.Context, t Target, route string, answer any) error {
	address, err := t.adminAddress(c.address)
	if err != nil {
		return err
	}
	err = t.AskAdmin(ctx, address, route, answer)
	switch _, refused := errors.AsType[*AdminRefusedError](err); {
	case err == nil || refused:
		return err
	case errors.Is(err, ErrNotThere):
		return fmt.Errorf("the admin port at %s does not know this group; is it another broker's?", address)
	}
	return fmt.Errorf("no admin port answers at %s; pass --admin HOST:PORT", address)
}
