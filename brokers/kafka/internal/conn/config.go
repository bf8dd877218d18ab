package conn

import (
	"context"
	"crypto/tls"
	"net"
	"time"

	"github.com/IBM/sarama"
	"github.com/rcrowley/go-metrics"
	"golang.org/x/net/proxy"
)

// RebalanceTimeout is how long a coordinator may take to answer a join, which a read must outlast.
const RebalanceTimeout = 30 * time.Second

// dialConfig is how to reach one Kafka cluster.
type dialConfig struct {
	seeds       []string
	tls         *tls.Config
	login       login
	partitioner sarama.PartitionerConstructor
	edits       []func(*sarama.Config)
}

// saramaConfig returns the settings for a connection that drops when life ends.
func (c dialConfig) saramaConfig(life context.Context) *sarama.Config {
	cfg := sarama.NewConfig()
	cfg.ClientID = "mulligan"
	cfg.MetricRegistry = noMetrics{cfg.MetricRegistry}
	cfg.Net.DialTimeout = 10 * time.Second
	cfg.Producer.Partitioner = c.partitioner
	cfg.Consumer.Fetch.MaxBytes = 16 << 20
	// This is for a short poll, which the node's other partitions may have to wait for.
	cfg.Consumer.MaxWaitTime = 100 * time.Millisecond
	cfg.Net.TLS.Enable, cfg.Net.TLS.Config = c.tls != nil, c.tls.Clone()
	c.login.apply(life, cfg)
	for _, edit := range c.edits {
		edit(cfg)
	}

	cfg.Net.TLS.Enable = cfg.Net.TLS.Enable || c.tls != nil
	cfg.Net.ReadTimeout = max(cfg.Net.ReadTimeout, RebalanceTimeout+5*time.Second)
	var direct proxy.Dialer = &net.Dialer{Timeout: cfg.Net.DialTimeout, KeepAlive: cfg.Net.KeepAlive, LocalAddr: cfg.Net.LocalAddr}
	if cfg.Net.Proxy.Enable {
		direct = cfg.Net.Proxy.Dialer
	}
	cfg.Net.Proxy.Enable, cfg.Net.Proxy.Dialer = true, ctxDialer{life, direct}
	return cfg
}

type ctxDialer struct {
	life   context.Context
	direct proxy.Dialer
}

func (d ctxDialer) Dial(network, address string) (net.Conn, error) {
	err := d.life.Err()
	if err != nil {
		return nil, err
	}
	var conn net.Conn
	if direct, ok := d.direct.(proxy.ContextDialer); ok {
		conn, err = direct.DialContext(d.life, network, address)
	} else {
		conn, err = d.direct.Dial(network, address)
	}
	if err != nil {
		return nil, err
	}
	return ctxConn{conn, context.AfterFunc(d.life, func() { _ = conn.Close() })}, nil
}

type ctxConn struct {
	net.Conn
	stopWatching func() bool
}

func (c ctxConn) Close() error {
	c.stopWatching()
	return c.Conn.Close()
}

// noMetrics spares every request the cost of meters that nobody reads.
type noMetrics struct{ metrics.Registry }

func (r noMetrics) GetOrRegister(name string, metric any) any {
	switch metric.(type) {
	case func() metrics.Meter:
		return metrics.NilMeter{}
	case func() metrics.Histogram:
		return metrics.NilHistogram{}
	default:
		return r.Registry.GetOrRegister(name, metric)
	}
}
