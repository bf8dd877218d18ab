package rabbitmq_test

import (
	"crypto/rand"
	"encoding/json"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/testbrokers"
)

const awkwardPassword = "hunter2 @/?#%,:"

type grant struct {
	Configure string `json:"configure"`
	Write     string `json:"write"`
	Read      string `json:"read"`
}

// documented reads a user's permissions from the manual.
func documented(t *testing.T, user string) grant {
	manual, err := os.ReadFile("../../docs/reference/rabbitmq.md")
	require.NoError(t, err)
	match := regexp.MustCompile(`set_permissions -p shop ` + user + `[\s\\]+'(.*?)'[\s\\]+'(.*?)'[\s\\]+'(.*?)'`).FindStringSubmatch(string(manual))
	require.NotNil(t, match)
	return grant{match[1], match[2], match[3]}
}

// as returns the sandbox as a new user sees it, with provisioning off.
func (s *sandbox) as(tags string, may *grant) *sandbox {
	user, address := "mulligan-"+rand.Text(), s.address()
	manage(s, http.MethodPut, "/users/"+user, `{"password":"`+awkwardPassword+`","tags":"`+tags+`"}`)
	s.Cleanup(func() { manage(s, http.MethodDelete, "/users/"+user, "") })
	if may != nil {
		body, err := json.Marshal(may)
		require.NoError(s, err)
		manage(s, http.MethodPut, "/permissions"+address.Path+"/"+user, string(body))
	}
	other := sandboxAt(s.TB, s.direct)
	address.User = nil
	other.broker.URL, other.broker.Username, other.broker.Password, other.broker.Provision = address.String(), user, awkwardPassword, false
	api, err := url.Parse(testbrokers.RabbitMQManagement(s))
	require.NoError(s, err)
	api.User = nil
	other.broker.ManagementURL = api.String()
	return other
}

func TestDocumentedPermissionsSuffice(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	useAs(t, s, func(tags, role string) *sandbox { return s.as(tags, new(documented(t, role))) })
}

// useAs takes a message from provisioning to a redrive, with a user for each of the manual's roles.
func useAs(t *testing.T, s *sandbox, user func(tags, role string) *sandbox) {
	provisioner := user("", "provisioner")
	provisioner.broker.Provision = true
	provisioner.provision()
	consumer, publisher := user("", "consumer"), user("", "publisher")
	operator := user("management", "operator")

	var fixed atomic.Bool
	handled := make(chan string, 1)
	consumer.serve(func(msg *message.Message) error {
		if !fixed.Load() {
			return errDeclined
		}
		handled <- msg.UUID
		return nil
	})
	require.NoError(t, publisher.publisher().Publish(topic, order("1")))
	s.await("the letter", func() bool { return s.inspect(deadLetters).Messages == 1 })

	stats, err := operator.open().Stats(t.Context(), "billing")
	require.NoError(t, err)
	assert.Equal(t, new(1), stats.DeadLetters)
	assert.Empty(t, operator.problems())
	store := operator.store()
	letters, _ := operator.list(store)
	require.Len(t, letters, 1)
	assert.Equal(t, 3, letters[0].Attempts)

	fixed.Store(true)
	selection, err := deadletter.SelectAll(t.Context(), store)
	require.NoError(t, err)
	_, err = deadletter.Redrive(t.Context(), selection, store, deadletter.RedriveOptions{Canaries: 1, CanaryTimeout: waitLimit})
	require.NoError(t, err)
	assert.Equal(t, "1", next(t, handled))

	steering := operator.open()
	_, err = steering.Pause(t.Context(), "billing", time.Hour, "ana", "")
	require.NoError(t, err)
	consumer.awaitLog("paused by an operator")
	waiting, err := steering.Waiting("billing")
	require.NoError(t, err)
	require.NoError(t, waiting.RetryNow(t.Context(), deadletter.Filter{}))
	assert.NotContains(t, consumer.log.String()+operator.log.String(), "permission")
}

func TestMissingPermissionIsNamed(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	named := func(err error, thing string) {
		t.Helper()
		require.ErrorContains(t, err, "missing permission")
		assert.ErrorContains(t, err, thing)
		assert.NotContains(t, err.Error(), "hunter2")
	}
	named(openError(t, s.as("", nil).broker, nil, waitLimit), "virtual host")
	powerless := s.as("", &grant{"^$", "^$", ".*"})
	powerless.broker.Provision = true
	named(powerless.open().Prepare(t.Context()), "create ")

	s.provision()
	powerless.broker.Provision = false
	named(powerless.publisher().Publish(topic, order("1")), "exchange 'orders'")
	for thing, may := range map[string]grant{
		"queue 'orders-billing'":        {".*", ".*", "^$"},
		"exchange 'amq.default'":        {"^$", "dlq$", ".*"},
		"exchange 'orders-billing-dlq'": {"^$", "default$", ".*"},
	} {
		subscriber, err := s.as("", &may).open().Subscriber("billing")
		require.NoError(t, err)
		_, err = subscriber.Subscribe(t.Context(), topic)
		named(err, thing)
	}
	assert.Zero(t, s.inspect(deadLetters).Messages)
	assert.Contains(t, powerless.finding("ttl", `consumer "billing"`, driver.NotChecked).Cure, "set_user_tags "+powerless.broker.Username)

	outsider := s.as("management", nil).broker
	s.broker.ManagementURL = strings.Replace(outsider.ManagementURL, "://", "://"+url.UserPassword(outsider.Username, outsider.Password).String()+"@", 1)
	assert.Contains(t, s.finding("binding", `consumer "billing"`, driver.NotChecked).Cure, "set_permissions")
}
