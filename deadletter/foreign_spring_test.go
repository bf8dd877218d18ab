package deadletter_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/deadletter"
)

// `make spring ARGS=-update` writes these files. Each holds a message as Spring
// left it, and a record made from what was sent and thrown, not from the message.
func TestWhatSpringWroteIsRead(t *testing.T) {
	paths, err := filepath.Glob("testdata/spring/*.json")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			data, err := os.ReadFile(path)
			require.NoError(t, err)
			var want deadletter.Letter
			require.NoError(t, json.Unmarshal(data, &want))

			raw := deadletter.Raw{Message: want.Message}
			if want.Format == deadletter.Format("spring-amqp") {
				// The driver reads these from the message's properties.
				raw.Origin = deadletter.Origin{MessageID: want.Origin.MessageID, PublishedAt: want.Origin.PublishedAt}
			}
			got := raw.Letter()
			assert.True(t, strings.HasPrefix(got.Stack, want.ErrorType), "the stack begins %.200q", got.Stack)
			got.Stack, got.Truncated, got.History = "", false, want.History
			assert.Equal(t, want, got)
		})
	}
}

func TestASpringTraceThatEndsBeforeItsCauseIsKept(t *testing.T) {
	stack := "org.springframework.amqp.rabbit.support.ListenerExecutionFailedException: Listener threw exception\n\tat org.spr"
	letter := deadletter.Raw{Message: headers("x-exception-stacktrace", stack)}.Letter()
	assert.Equal(t, stack, letter.Stack)
}

func TestAnErrorThatSpringDidNotWrapIsKeptWhole(t *testing.T) {
	msg := headers("kafka_dlt-exception-fqcn", "shop.NoStockException", "kafka_dlt-exception-message", "no stock; try later")
	assert.Equal(t, "no stock; try later", deadletter.Raw{Message: msg}.Letter().Error)
}
