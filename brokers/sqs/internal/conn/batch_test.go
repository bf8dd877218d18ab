package conn_test

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"

	"github.com/mulligan/mulligan/brokers/sqs/internal/conn"
	"github.com/mulligan/mulligan/internal/wait"
)

func TestBatcherFailsAnEntryOnceItsGroupHasStopped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var sent []string
		group := wait.NewGroup()
		batcher := conn.NewBatcher(group, conn.ShortLinger, nil, func(_ context.Context, entries []string) []error {
			sent = append(sent, entries...)
			return make([]error, len(entries))
		})
		assert.NoError(t, batcher.Do(t.Context(), "before"))
		group.Stop()
		assert.ErrorIs(t, batcher.Do(t.Context(), "after"), context.Canceled)
		assert.Equal(t, []string{"before"}, sent)
	})
}
