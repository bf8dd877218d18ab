package manual_test

import (
	"context"
	"database/sql"
	"log/slog"
	"net/http"
	"strconv"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"
	wmiddleware "github.com/ThreeDotsLabs/watermill/message/router/middleware"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/brokertest"
	"github.com/mulligan/mulligan/brokers/kafka"
	"github.com/mulligan/mulligan/brokers/kafka/mskiam"
	"github.com/mulligan/mulligan/brokers/sqs"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/deadletter/console"
	"github.com/mulligan/mulligan/middleware"
	"github.com/mulligan/mulligan/middleware/telemetry"
	"github.com/mulligan/mulligan/retry"
)

// These functions are compiled and never called. Their parameters are what a
// page leaves to its reader.

// architecture.md
func _(t *testing.T, setup func(*testing.T) brokertest.Fixture) {
	brokertest.Run(t, brokertest.Target{
		Setup:         setup,
		MaxPayload:    1<<20 - len(watermill.NewUUID()),
		RefusesStrict: true,
	})
}

// add-health-checks.md
func _(client *brokers.Client, router *message.Router) {
	http.HandleFunc("/ready", func(w http.ResponseWriter, r *http.Request) {
		if !router.IsRunning() {
			http.Error(w, "starting", http.StatusServiceUnavailable)
			return
		}
		ctx, cancel := context.WithTimeout(r.Context(), 3*time.Second)
		defer cancel()
		if err := client.Ready(ctx); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	})
}

// react-to-dead-letters.md
func _(page func(ctx context.Context, consumer, problem string)) {
	brokers.OnDeadLetter(func(ctx context.Context, letter deadletter.Letter) {
		page(ctx, letter.Consumer, letter.Error)
	})
}

// embed-the-console.md
func _(client *brokers.Client, mux *http.ServeMux, requireLogin func(http.Handler) http.Handler) {
	handler := console.New(client, console.AllowChanges())
	defer handler.Close()
	mux.Handle("/dead-letters/", requireLogin(http.StripPrefix("/dead-letters", handler)))
}

// dead-letters-from-go.md
func _(ctx context.Context, client *brokers.Client) (deadletter.Coverage, deadletter.Result, error) {
	queue, err := client.DeadLetters("billing")
	check(err)
	groups, coverage, err := deadletter.Groups(ctx, queue, deadletter.Filter{})
	check(err)
	selection, err := deadletter.Select(ctx, queue, deadletter.Filter{Groups: []string{groups[0].ID}})
	check(err)
	result, err := deadletter.Redrive(ctx, selection, queue, deadletter.RedriveOptions{Canaries: 5, Rate: 200})
	return coverage, result, err
}

// choose-errors.md
func _(errUnknownCurrency error, client *http.Client, req *http.Request) error {
	middleware.Retry(middleware.WithClassifier(retry.PermanentIf(errUnknownCurrency, strconv.ErrSyntax)))

	resp, err := client.Do(req)
	if err == nil {
		defer resp.Body.Close()
	}
	return retry.HTTP(resp, err)
}

// write-a-handler.md
func _(ctx context.Context, db *sql.DB, order struct{ Number, Cents int }) error {
	_, err := db.ExecContext(ctx,
		`INSERT INTO invoices (order_number, cents) VALUES ($1, $2) ON CONFLICT (order_number) DO NOTHING`,
		order.Number, order.Cents)
	return err
}

// react-to-dead-letters.md
func _(router *message.Router, sub message.Subscriber, archive func(context.Context, deadletter.Letter) error) {
	router.AddConsumerHandler("audit", "orders-billing-dlq", sub, func(msg *message.Message) error {
		letter, err := deadletter.FromMessage(msg)
		if err != nil {
			slog.Warn("a dead letter does not explain itself", "error", err)
		}
		return archive(msg.Context(), letter)
	}).AddMiddleware(middleware.Retry())
}

// write-a-handler.md
func _(client *brokers.Client, router *message.Router, countErrors message.HandlerMiddleware, bill message.NoPublishHandlerFunc) {
	sub, err := client.Subscriber("billing")
	check(err)
	router.AddConsumerHandler("billing", "orders", sub, bill).AddMiddleware(middleware.Retry())

	router.AddMiddleware(
		wmiddleware.CorrelationID,
		middleware.Retry(),
		countErrors,
	)
}

// use-other-subscribers.md
func _(router *message.Router, pub message.Publisher, natsSub message.Subscriber, bill message.NoPublishHandlerFunc) {
	retries, err := middleware.InProcess(middleware.InProcessConfig{Publisher: pub})
	check(err)
	router.AddConsumerHandler("billing", "orders", natsSub, bill).AddMiddleware(retries)
}

// kafka.md
func _(tokens interface {
	Current(context.Context) (string, error)
}) {
	kafka.Driver(kafka.WithTokenProvider(func(ctx context.Context) (string, error) {
		return tokens.Current(ctx)
	}))
}

// tls-and-logins.md
func _() {
	kafka.Driver(mskiam.WithDefaultCredentials())
}

// move-from-watermill.md
func _(ctx context.Context, router *message.Router, bill message.NoPublishHandlerFunc) {
	cfg, err := brokers.LoadConfig("mulligan.yaml")
	check(err)
	client, err := brokers.Open(ctx, cfg, kafka.Driver())
	check(err)
	defer client.Close()
	sub, err := client.Subscriber("billing")
	check(err)

	router.AddMiddleware(wmiddleware.CorrelationID, middleware.Retry())
	router.AddConsumerHandler("billing", "orders", sub, bill)
}

// sqs.md
func _(stsClient stscreds.AssumeRoleAPIClient, roleARN string) {
	sqs.Driver(sqs.WithConfig(func(cfg *aws.Config) {
		cfg.Credentials = aws.NewCredentialsCache(stscreds.NewAssumeRoleProvider(stsClient, roleARN))
	}))
}

// keep-order.md
func _(pub message.Publisher, msg *message.Message, account string) error {
	brokers.SetKey(msg, account)
	return pub.Publish("payments", msg)
}

// add-telemetry.md
func _(msg *message.Message, uuid string, payload []byte) *message.Message {
	next := message.NewMessageWithContext(msg.Context(), uuid, payload)
	return next
}

// add-telemetry.md
func _(ctx context.Context, cfg brokers.Config) message.Publisher {
	client, err := brokers.Open(ctx, cfg, kafka.Driver(), telemetry.Instrument())
	check(err)
	pub, err := client.Publisher("main")
	check(err)
	pub = telemetry.Publisher(pub)
	return pub
}
