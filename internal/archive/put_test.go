package archive_test

import (
	"bytes"
	"context"
	"io"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/archive"
	"github.com/mulligan/mulligan/internal/storetest"
)

func payloads(t *testing.T, store deadletter.Store) (all []string) {
	t.Helper()
	for _, letter := range storetest.List(t, store) {
		all = append(all, string(letter.Payload))
	}
	return all
}

func TestDifferentMessagesWithOneIDStayApart(t *testing.T) {
	onEachStore(t, func(t *testing.T, store *archive.Store) {
		queue, letters := memoryQueue(t), storetest.Letters("copied", 4)
		for i := range letters {
			letters[i].ID = "shared"
		}
		storetest.Add(t, store, letters[0])
		purge(t, storetest.SelectAll(t, store))
		storetest.Add(t, store, letters[1], letters[2], letters[1])
		storetest.Add(t, queue, letters[2:]...)

		want := []string{"payload of copied-2", "payload of copied-3", "payload of copied-4"}
		assert.ElementsMatch(t, want, payloads(t, store.With(queue)))
		listed := storetest.List(t, store.With(queue))
		collect(t, store, queue)
		requireLetters(t, store, listed...)
		assert.Equal(t, letters[0].Payload, get(t, store, "shared").Payload)
	})
}

func TestAnExportFindsItsLettersUnderTheirSecondIDs(t *testing.T) {
	onEachStore(t, func(t *testing.T, store *archive.Store) {
		queue, letters := memoryQueue(t), storetest.Letters("copied", 3)
		letters[1].ID, letters[2].ID = letters[0].ID, letters[0].ID
		storetest.Add(t, queue, letters...)
		var export bytes.Buffer
		_, err := deadletter.Export(t.Context(), queue, deadletter.Filter{Limit: 2}, &export)
		require.NoError(t, err)
		collect(t, store, queue)

		selection, err := deadletter.SelectExported(t.Context(), store, deadletter.Filter{}, &export)
		require.NoError(t, err)
		purge(t, selection)
		assert.Equal(t, []string{"payload of copied-3"}, payloads(t, store))
	})
}

func TestAnEditKeepsBothPayloads(t *testing.T) {
	for name, c := range map[string]struct{ queued, failsAtOnce bool }{
		"from the archive": {}, "from the queue": {queued: true}, "back before it is noted": {failsAtOnce: true},
	} {
		t.Run(name, func(t *testing.T) {
			onEachStore(t, func(t *testing.T, store *archive.Store) {
				queue, original := memoryQueue(t), storetest.Letters("malformed", 1)[0]
				if c.queued {
					storetest.Add(t, queue, original)
				} else {
					storetest.Add(t, store, original)
				}
				var edit deadletter.Letter
				selection := storetest.Select(t, store.Noting(archive.Redriven, "ops").With(queue), only(original), 1)
				result, err := deadletter.Redrive(t.Context(), selection, failingAgainCourier{bounce: func(sent deadletter.Letter) error {
					edit = sent
					edit.Reason = deadletter.ReasonExhausted
					if c.failsAtOnce {
						return store.Add(t.Context(), []deadletter.Letter{edit})
					}
					return nil
				}}, deadletter.RedriveOptions{Payload: []byte("mended")})
				require.NoError(t, err)
				assert.Equal(t, deadletter.Result{Selected: 1, Done: 1}, result)

				before, after := get(t, store, original.ID), get(t, store, edit.ID)
				assert.Equal(t, archive.Note{Resolution: archive.Edited, At: before.Note.At, By: "ops"}, *before.Note)
				assert.Equal(t, []string{string(original.Payload), edit.ID}, []string{string(before.Payload), before.EditID})
				assert.Equal(t, []string{"mended", original.ID}, []string{string(after.Payload), after.EditOf})
				assert.Equal(t, c.failsAtOnce, after.Note == nil)

				trim := func() int {
					trimmed, err := store.Trim(t.Context(), time.Now().Add(time.Hour))
					require.NoError(t, err)
					return trimmed
				}
				storetest.Add(t, store, edit)
				assert.Zero(t, trim(), "the original is kept while its edit is a dead letter")
				purge(t, storetest.SelectAll(t, store))
				assert.Equal(t, 2, trim())
			})
		})
	}
}

func TestEveryPartOfAMessageTellsItApart(t *testing.T) {
	onEachStore(t, func(t *testing.T, store *archive.Store) {
		letters := slices.Repeat(storetest.Letters("copied", 1), 6)
		letters[1].Properties = map[string]string{"correlation_id": "order-1"}
		letters[2].Properties = map[string]string{"correlation_id": "order-2"}
		letters[3].Payload, letters[4].Payload = nil, []byte{}
		letters[5].Headers = []deadletter.Header{{Name: letters[0].Headers[0].Name, Type: "amqp:bytes", Value: letters[0].Headers[0].Value}}
		for range 2 {
			storetest.Add(t, store, letters...)
			assert.Len(t, storetest.List(t, store), len(letters))
		}
	})
}

// That is how a crash between the commit and the removal leaves a letter.
func TestALetterInBothPlacesIsResolvedInBoth(t *testing.T) {
	onEachStore(t, func(t *testing.T, store *archive.Store) {
		queue, letters := memoryQueue(t), storetest.Letters("declined", 3)
		storetest.Add(t, store, letters...)
		storetest.Add(t, queue, letters...)
		purge(t, storetest.Select(t, store.With(queue), only(letters[0]), 1))
		requireLetters(t, queue, letters[1:]...)
		assert.Equal(t, deadletter.Result{Selected: 2, Done: 2}, purge(t, storetest.SelectAll(t, store.With(queue))))
		requireLetters(t, store.With(queue))
	})
}

// hidingQueue has letters that another reader holds.
type hidingQueue struct {
	deadletter.Store
	deadletter.Cursor
	meanwhile func()
}

func (q hidingQueue) Scan(context.Context, deadletter.Access) (deadletter.Cursor, error) {
	return q, nil
}
func (hidingQueue) Size() int                   { return 3 }
func (hidingQueue) Shortfall() string           { return "another reader" }
func (hidingQueue) Close(context.Context) error { return nil }

func (q hidingQueue) Next(context.Context) ([]deadletter.Entry, error) {
	q.meanwhile()
	return nil, io.EOF
}

func TestNewLettersMakeUpForNoHiddenOnes(t *testing.T) {
	onEachStore(t, func(t *testing.T, store *archive.Store) {
		late := storetest.Letters("late", 3)
		for i := range late {
			late[i].FailedAt = time.Now().Add(time.Minute)
		}
		queue := hidingQueue{meanwhile: sync.OnceFunc(func() { storetest.Add(t, store, late...) })}
		_, err := deadletter.Export(t.Context(), store.With(queue), deadletter.Filter{}, io.Discard)
		assert.ErrorIs(t, err, deadletter.ErrIncomplete)
	})
}
