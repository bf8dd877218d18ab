package operatortest

import (
	"cmp"
	cryptorand "crypto/rand"
	"flag"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/kafka"
	"github.com/mulligan/mulligan/brokers/memory"
	"github.com/mulligan/mulligan/brokers/rabbitmq"
	"github.com/mulligan/mulligan/brokers/sqs"
	"github.com/mulligan/mulligan/internal/testbrokers"
	"github.com/mulligan/mulligan/internal/testbrokers/awsfront"
)

var (
	seed   = flag.Uint64("seed", 1, "fixes the letters and the commands, but not their timing")
	rounds = flag.Int("rounds", 0, "rounds for each service, in place of each broker's default")
)

func TestMain(m *testing.M) {
	awsfront.SetEnv()
	m.Run()
}

func inMemory(testing.TB) string { return "memory://" }

func onSQS(t testing.TB) string { return "sqs://us-east-1?endpoint=" + awsfront.New(t).URL }

func inSQLite(t testing.TB) string { return "sqlite://" + filepath.Join(t.TempDir(), "archive.db") }

func TestRandomCommandsLoseDoubleAndMisrouteNothing(t *testing.T) {
	for name, c := range map[string]struct {
		driver          brokers.Driver
		broker, archive func(testing.TB) string
		rounds          int
	}{
		"memory":   {memory.Driver(), inMemory, inSQLite, 40},
		"kafka":    {kafka.Driver(), testbrokers.Kafka, testbrokers.Postgres, 15},
		"rabbitmq": {rabbitmq.Driver(), testbrokers.RabbitMQ, inSQLite, 15},
		"sqs":      {sqs.Driver(), onSQS, testbrokers.Postgres, 8},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			brokerURL, archiveURL := c.broker(t), c.archive(t)
			prefix := "operator-" + strings.ToLower(cryptorand.Text()[:10]) + "-"

			// Each has a consumer called billing.
			var operators []*operator
			for i, site := range []struct{ name, archiveURL string }{{"orders", archiveURL}, {"refunds", archiveURL}, {"quotes", ""}} {
				s := &service{name: site.name, topic: prefix + site.name, drivers: []brokers.Driver{c.driver}}
				s.start(t, brokerURL, site.archiveURL)
				operators = append(operators, newOperator(s, rand.New(rand.NewPCG(*seed, uint64(i)))))
			}

			var working sync.WaitGroup
			for _, o := range operators {
				working.Go(func() {
					err := o.work(t.Context(), cmp.Or(*rounds, c.rounds))
					if err != nil {
						t.Errorf("%s, with -seed %d:\n%v", o.name, *seed, err)
					}
					t.Logf("the commands of %s:\n%s", o.name, &o.history)
				})
			}
			working.Wait()
		})
	}
}
