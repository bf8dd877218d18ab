package rabbitmq

import (
	"context"
	"net/url"
	"strings"

	"github.com/mulligan/mulligan/brokers/driver"
)

// Identify is changeable until someone sets the cluster's name: each node then gives
// its own, as NODE@HOST.
func (b *broker) Identify(ctx context.Context, _ driver.Route) (driver.Identity, error) {
	identity := driver.Identity{Changeable: true}
	err := b.administer(ctx, func(c *connection) error {
		if cluster, _ := c.Properties["cluster_name"].(string); cluster != "" {
			identity.ID = cluster + "/" + url.PathEscape(c.Config.Vhost)
			identity.Changeable = strings.Contains(cluster, "@")
		}
		return nil
	})
	return identity, err
}
