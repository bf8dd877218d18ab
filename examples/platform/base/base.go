// Package base is what a platform team would ship as a Go module: the config that every service extends.
package base

import (
	"embed"

	"github.com/mulligan/mulligan/brokers"
)

//go:embed base.yaml
var files embed.FS

// Parse reads a service's config, which may extend platform:base.yaml.
func Parse(name string, config []byte) (brokers.Config, error) {
	return brokers.ParseConfig(name, config, brokers.WithBase("platform", files))
}
