package archive_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/memory"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/deadletter/archive"
)

func Example() {
	ctx := context.Background()
	dir := must(os.MkdirTemp("", "archive"))
	defer os.RemoveAll(dir)
	client := must(brokers.Open(ctx, brokers.Config{
		Brokers:   map[string]brokers.BrokerConfig{"main": {URL: "memory://"}},
		Consumers: map[string]brokers.ConsumerConfig{"billing": {Topic: "orders"}},
	}, memory.Driver()))
	defer client.Close()
	queue := must(client.DeadLetters("billing"))
	must(deadletter.Import(ctx, queue, deadletter.Filter{}, strings.NewReader(`
		{"v":1,"id":"a","reason":"exhausted","error":"card 4242 was declined","payload":"order 17"}
		{"v":1,"id":"b","reason":"permanent","error":"order 18 has no price","payload":"order 18"}`)))

	a := must(archive.Open(ctx, "sqlite://"+filepath.Join(dir, "letters.db")))
	defer a.Close()
	fmt.Println("archived:", must(a.Collect(ctx, "billing", queue)))

	store := a.StoreOf(queue)
	must(deadletter.Purge(ctx, must(deadletter.Select(ctx, store, deadletter.Filter{Error: "no price"})), nil))
	must(deadletter.Walk(ctx, store, deadletter.Filter{}, func(letter deadletter.Letter) error {
		fmt.Printf("unresolved: %s\n", letter.Payload)
		return nil
	}))
	fmt.Println("trimmed:", must(a.Trim(ctx, time.Now().Add(time.Second))))
	// Output:
	// archived: 2
	// unresolved: order 17
	// trimmed: 1
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
