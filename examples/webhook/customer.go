package main

import (
	"encoding/json"
	"net/http"
	"sync/atomic"
)

type event struct {
	Type string `json:"type"`
	// Run tells this run's events from those that an earlier one left on a broker.
	Run string `json:"run"`
}

// customer stands in for somebody else's server. It throttles invoice.sent
// once, and fails invoice.voided until it is fixed.
type customer struct {
	run              string
	throttled, fixed atomic.Bool
	accepted         func(event)
}

func (c *customer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var e event
	switch err := json.NewDecoder(r.Body).Decode(&e); {
	case err != nil:
		w.WriteHeader(http.StatusBadRequest)
	case e.Run != c.run:
		w.WriteHeader(http.StatusNoContent)
	case e.Type == "invoice.sent" && !c.throttled.Swap(true):
		w.Header().Set("Retry-After", "1")
		w.WriteHeader(http.StatusTooManyRequests)
	case e.Type == "invoice.voided" && !c.fixed.Load():
		w.WriteHeader(http.StatusServiceUnavailable)
	default:
		c.accepted(e)
	}
}
