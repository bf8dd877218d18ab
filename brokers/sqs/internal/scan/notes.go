package scan

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	awssqs "github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/sqs/internal/conn"
)

const (
	notesPoll = 10 * time.Second
	// tagSize is the longest value of a tag. A note takes as many as it needs, in base64.
	tagSize = 256
	// moreMark ends each of a note's tags but the last, so that a longer note's leftovers count for nothing.
	moreMark = "."
)

// noteTags are one route's notes, in the tags of its dead-letter queue.
type noteTags struct {
	api *conn.API
	url string
	// prefix tells apart the consumers that share the queue.
	prefix string
}

// noteTagsOf looks the queue up once, so that a poll is one call.
func (s *Scanner) noteTagsOf(ctx context.Context, route driver.Route) (noteTags, error) {
	if known, ok := s.noteTags.Load(route.Base); ok {
		return known.(noteTags), nil
	}
	api, q, err := s.require(ctx, route.DeadLetterQueue)
	if err != nil {
		return noteTags{}, err
	}
	sum := sha256.Sum256([]byte(route.Base))
	tags := noteTags{api: api, url: q.URL, prefix: fmt.Sprintf("mulligan-note-%x-", sum[:4])}
	s.noteTags.Store(route.Base, tags)
	return tags, nil
}

// ReadNotes is [driver.Controller.ReadNotes]. It does not insist when it is throttled, since locks need the same quota.
func (s *Scanner) ReadNotes(ctx context.Context, route driver.Route) (driver.Notes, error) {
	t, err := s.noteTagsOf(ctx, route)
	if err != nil {
		return driver.Notes{Poll: notesPoll}, explainNotes(route, err)
	}
	tags, err := t.list(ctx)
	return driver.Notes{Values: joinNotes(tags), Poll: notesPoll}, explainNotes(route, err)
}

// list returns the route's tags, with their keys as NAME.INDEX.
func (t noteTags) list(ctx context.Context) (map[string]string, error) {
	out, err := t.api.SQS.ListQueueTags(ctx, &awssqs.ListQueueTagsInput{QueueUrl: &t.url})
	if err != nil {
		return nil, err
	}
	tags := map[string]string{}
	for key, value := range out.Tags {
		if rest, ours := strings.CutPrefix(key, t.prefix); ours {
			tags[rest] = value
		}
	}
	return tags, nil
}

func joinNotes(tags map[string]string) map[string][]byte {
	notes := map[string][]byte{}
	for key := range tags {
		name, isFirst := strings.CutSuffix(key, ".0")
		if !isFirst {
			continue
		}
		var text strings.Builder
		for i, more := 0, true; more; i++ {
			var part string
			part, more = strings.CutSuffix(tags[name+"."+strconv.Itoa(i)], moreMark)
			text.WriteString(part)
		}
		notes[name], _ = base64.RawURLEncoding.DecodeString(text.String()) // what is damaged will not parse
	}
	return notes
}

func splitNotes(notes map[string][]byte) map[string]string {
	tags := map[string]string{}
	for name, value := range notes {
		text := base64.RawURLEncoding.EncodeToString(value)
		for i := 0; text != ""; i++ {
			part := text[:min(len(text), tagSize-len(moreMark))]
			text = text[len(part):]
			if text != "" {
				part += moreMark
			}
			tags[name+"."+strconv.Itoa(i)] = part
		}
	}
	return tags
}

// WriteNotes is [driver.Controller.WriteNotes].
func (s *Scanner) WriteNotes(ctx context.Context, route driver.Route, notes map[string][]byte) error {
	t, err := s.noteTagsOf(ctx, route)
	if err == nil {
		err = untilUnthrottled(ctx, func() error { return t.write(ctx, notes) })
	}
	if hasNoRoomForTag(err) {
		return fmt.Errorf("queue %q has too many tags to take a control note: remove some: %w", route.DeadLetterQueue, err)
	}
	return explainNotes(route, err)
}

// write erases last, so that a note which is replaced is never missing.
func (t noteTags) write(ctx context.Context, notes map[string][]byte) error {
	existing, err := t.list(ctx)
	if err != nil {
		return err
	}
	wanted := map[string]string{}
	for key, value := range splitNotes(notes) {
		wanted[t.prefix+key] = value
	}
	if len(wanted) > 0 {
		if _, err := t.api.SQS.TagQueue(ctx, &awssqs.TagQueueInput{QueueUrl: &t.url, Tags: wanted}); err != nil {
			return err
		}
	}
	var leftovers []string
	for _, key := range slices.Sorted(maps.Keys(existing)) {
		name, _, _ := strings.Cut(key, ".")
		if _, replaced := notes[name]; replaced && wanted[t.prefix+key] == "" {
			leftovers = append(leftovers, t.prefix+key)
		}
	}
	if len(leftovers) > 0 {
		_, err = t.api.SQS.UntagQueue(ctx, &awssqs.UntagQueueInput{QueueUrl: &t.url, TagKeys: leftovers})
	}
	return err
}

func explainNotes(route driver.Route, err error) error {
	if conn.IsDenied(err) {
		return fmt.Errorf("%w: on queue %q, reading them takes sqs:ListQueueTags, and writing them also sqs:TagQueue and sqs:UntagQueue: %w",
			driver.ErrNotesDenied, route.DeadLetterQueue, err)
	}
	return err
}
