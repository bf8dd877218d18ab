package demo

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/ThreeDotsLabs/watermill"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/archive"
	"github.com/mulligan/mulligan/retry"
)

const (
	firstOrder = 48_000
	pastOrders = 2400
	pastSpan   = 24 * time.Hour
	// The gateway's outage began and ended this long ago.
	outageBegan, outageEnded = 5 * time.Hour, 3*time.Hour + 30*time.Minute
)

// writeHistory puts a day of orders through the shop's own handlers, so that old
// letters and new ones fall into the same groups.
func writeHistory(ctx context.Context, into *archive.Archive, client *brokers.Client, now time.Time) error {
	random := rand.New(rand.NewPCG(1, 1))
	letters := map[string][]deadletter.Letter{}
	for i := range pastOrders {
		age := pastSpan / pastOrders * time.Duration(pastOrders-i)
		key, payload := newOrder(random, firstOrder+i, now.Add(-age), age < outageBegan && age > outageEnded)
		msg := deadletter.Message{Key: []byte(key), Payload: payload, Headers: []deadletter.Header{
			{Name: deadletter.UUIDHeader, Value: []byte(watermill.NewUUID())},
			{Name: "content-type", Value: []byte("application/json")},
		}}
		for consumer := range handlers {
			if record, failed := replay(consumer, payload, now.Add(-age)); failed {
				record.Host = fmt.Sprintf("%s-%d", consumer, i%3)
				letters[consumer] = append(letters[consumer], deadletter.Letter{Record: record, Message: msg})
			}
		}
		if record, failed := replay(invoices, payload, now.Add(-age)); failed && age < badReleaseAge && record.FailedAt.Before(now) {
			record.Host, record.Build = invoices+"-0", badRelease
			letters[invoices] = append(letters[invoices], deadletter.Letter{Record: record, Message: msg})
		}
	}
	stores := map[string]*archive.Store{}
	for consumer, batch := range letters {
		queue, err := client.DeadLetters(consumer)
		if err != nil {
			return err
		}
		stores[consumer] = into.StoreOf(queue)
		if err := stores[consumer].Add(ctx, batch); err != nil {
			return err
		}
	}
	// Some are resolved already, so that there are notes to see.
	purging := stores["billing"].Noting(archive.Purged, "demo")
	old, err := deadletter.Select(ctx, purging, deadletter.Filter{Until: now.Add(-20 * time.Hour)})
	if err == nil {
		_, err = deadletter.Purge(ctx, old, nil)
	}
	return err
}

// replay gives the record that a message would have come by, had it been published then.
func replay(consumer string, payload []byte, at time.Time) (record deadletter.Record, failed bool) {
	record = deadletter.Record{Version: deadletter.RecordVersion, Topic: topic, Consumer: consumer, FirstFailedAt: at, Origin: deadletter.Origin{PublishedAt: at}}
	h, delays := handlers[consumer], []time.Duration{firstDelay, 2 * firstDelay}
	if consumer == invoices {
		h, delays = invoiceReleases[badRelease], invoiceDelays
	}
	for record.Reason == "" {
		err := h.handle(payload, at)
		if err == nil {
			return record, false
		}
		record.Attempts++
		record.Error, record.FailedAt = err.Error(), at
		record.History = append(record.History, deadletter.Failure{Attempt: record.Attempts, At: at, Error: record.Error})
		switch {
		case retry.IsPermanent(err):
			record.Reason = deadletter.ReasonPermanent
		case record.Attempts == maxAttempts:
			record.Reason = deadletter.ReasonExhausted
		default:
			at = at.Add(delays[record.Attempts-1])
		}
	}
	record.ID = deadletter.NewID("")
	return record, true
}
