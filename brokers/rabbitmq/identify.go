package rabbitmq

import (
	"context"
	"net/url"

	"github.com/mulligan/mulligan/brokers/driver"
)

// Identify is changeable: until someone sets a cluster's name, each node gives
// its own name and host instead.
func (b *broker) Identify(ctx context.Context, _ driver.Route) (driver.Identity, error) {
	identity := driver.Identity{Changeable: true}
	err := b.administer(ctx, func(c *connection) error {
		if cluster, _ := c.Properties["cluster_name"].(string); cluster != "" {
			identity.ID = cluster + "/" + url.PathEscape(c.Config.Vhost)
		}
		return nil
	})
	return identity, err
}
