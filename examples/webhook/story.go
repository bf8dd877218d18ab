package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"slices"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/deadletter"
)

// story plays the service that publishes the events, and then its operator.
type story struct {
	log      *log.Logger
	topic    string
	customer *customer
	endings  chan string
}

func (s *story) tell(ctx context.Context, client *brokers.Client) error {
	pub, err := client.Publisher("main")
	if err != nil {
		return err
	}
	for _, kind := range []string{"invoice.paid", "invoice.sent", "invoice.voided"} {
		payload, err := json.Marshal(event{Type: kind, Run: s.customer.run})
		if err != nil {
			return err
		}
		if err := pub.Publish(s.topic, message.NewMessage(watermill.NewUUID(), payload)); err != nil {
			return err
		}
	}
	if err := s.await(ctx, "invoice.paid delivered", "invoice.sent delivered", "invoice.voided dead"); err != nil {
		return err
	}

	s.log.Print("The customer's server is fixed; redriving.")
	s.customer.fixed.Store(true)
	// This is what `mulligan redrive sender` does.
	queue, err := client.DeadLetters("sender")
	if err != nil {
		return err
	}
	selection, err := deadletter.Select(ctx, queue, deadletter.Filter{Contains: s.customer.run})
	if err != nil {
		return err
	}
	if _, err := deadletter.Redrive(ctx, selection, queue, deadletter.RedriveOptions{}); err != nil {
		return err
	}
	return s.await(ctx, "invoice.voided delivered")
}

func (s *story) await(ctx context.Context, endings ...string) error {
	for len(endings) > 0 {
		select {
		case ending := <-s.endings:
			endings = slices.DeleteFunc(endings, func(e string) bool { return e == ending })
		case <-ctx.Done():
			return fmt.Errorf("still waiting for %q: %w", endings, ctx.Err())
		}
	}
	return nil
}

func (s *story) accepted(e event) {
	s.log.Printf("%-15s delivered", e.Type)
	s.endings <- e.Type + " delivered"
}

func (s *story) failed(_ context.Context, letter deadletter.Letter) {
	var e event
	if json.Unmarshal(letter.Payload, &e) != nil || e.Run != s.customer.run {
		return
	}
	if letter.Reason == "" {
		wait := letter.RetryAt.Sub(letter.FailedAt).Seconds()
		s.log.Printf("%-15s attempt %d: %s; again in %.1fs", e.Type, letter.Attempts, letter.Error, wait)
		return
	}
	s.log.Printf("%-15s attempt %d: %s; dead letter (%s)", e.Type, letter.Attempts, letter.Error, letter.Reason)
	s.endings <- e.Type + " dead"
}
