package serve

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// gauge is one metric of a consumer. Its value is nil when it is unknown, and is then left out.
type gauge struct {
	desc  *prometheus.Desc
	value func(*status) *float64
}

func newGauge(name, help string, value func(*status) *float64) gauge {
	return gauge{prometheus.NewDesc("mulligan_"+name, help, []string{"consumer"}, nil), value}
}

var gauges = []gauge{
	newGauge("unresolved_letters", "Dead letters that are neither redriven nor purged, in the queue and the archive together.",
		func(s *status) *float64 { return ofCount(s.Total()) }),
	newGauge("queued_letters", "Dead letters in the broker's queue.",
		func(s *status) *float64 { return ofCount(s.Queued) }),
	newGauge("archived_letters", "Unresolved dead letters in the archive.", func(s *status) *float64 {
		if s.archiveUp == nil {
			return nil
		}
		return ofCount(s.Archived)
	}),
	newGauge("unclaimed_letters", "Archived dead letters that no running service looks after, and that may be this consumer's.", func(s *status) *float64 {
		if s.archiveUp == nil || s.Archived == nil {
			return nil
		}
		return new(float64(s.UnclaimedLetters()))
	}),
	newGauge("oldest_letter_age_seconds", "Time since the oldest unresolved dead letter failed; 0 if there is none.", func(s *status) *float64 {
		if total := s.Total(); total != nil && *total == 0 {
			return new(0.0)
		} else if s.Oldest == nil {
			return nil
		}
		return new(max(time.Since(*s.Oldest), 0).Seconds())
	}),
	newGauge("letter_expiry_seconds", "The least time until the broker may delete a dead letter for its age.", func(s *status) *float64 {
		if s.expiresAt == nil {
			return nil
		}
		return new(max(time.Until(*s.expiresAt), 0).Seconds())
	}),
	newGauge("letters_expiring", "1 while a dead letter may be in the last quarter of the broker's retention.", func(s *status) *float64 {
		if s.Queued == nil && !s.expiring {
			return nil
		}
		return ofFlag(&s.expiring)
	}),
	newGauge("possible_expiry_timestamp_seconds", "When dead letters last left the queue that may have expired; 0 if none was seen to.", func(s *status) *float64 {
		return new(float64(max(s.lostAt.Unix(), 0)))
	}),
	newGauge("consumer_paused", "1 while an operator has paused the consumer.",
		func(s *status) *float64 { return ofFlag(s.paused) }),
	newGauge("broker_up", "Whether the consumer's queues could be measured on its broker.",
		func(s *status) *float64 { return ofFlag(&s.brokerUp) }),
	newGauge("archive_up", "Whether the consumer's letters could be counted in the archive.",
		func(s *status) *float64 { return ofFlag(s.archiveUp) }),
	newGauge("archiving_up", "Whether the consumer's dead letters can be moved into the archive.",
		func(s *status) *float64 { return ofFlag(s.archiving) }),
	newGauge("webhook_up", "0 while a message about the consumer cannot be delivered to the webhook.",
		func(s *status) *float64 { return ofFlag(s.webhookUp) }),
}

func ofCount(count *int) *float64 {
	if count == nil {
		return nil
	}
	return new(float64(*count))
}

func ofFlag(flag *bool) *float64 {
	switch {
	case flag == nil:
		return nil
	case *flag:
		return new(1.0)
	default:
		return new(0.0)
	}
}

// metrics reports what the monitors last saw, so that a scrape touches no broker.
type metrics []*monitor

func metricsHandler(monitors []*monitor) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics(monitors))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

func (metrics) Describe(descs chan<- *prometheus.Desc) {
	for _, g := range gauges {
		descs <- g.desc
	}
}

func (monitors metrics) Collect(samples chan<- prometheus.Metric) {
	for _, m := range monitors {
		status := m.status.Load()
		if status == nil {
			continue
		}
		for _, g := range gauges {
			if value := g.value(status); value != nil {
				samples <- prometheus.MustNewConstMetric(g.desc, prometheus.GaugeValue, *value, m.consumer)
			}
		}
	}
}
