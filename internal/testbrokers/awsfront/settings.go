package awsfront

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"time"
)

// settings are what the rules need to know of a queue or topic.
type settings struct {
	topic              bool
	fifo               bool
	deduplicateContent bool
	deduplicateByGroup bool
	maxBytes           int
	maxBatchBytes      int
	visibility         int
}

// settings returns those of the request's target, or else moto's refusal to
// tell, which is the right answer to the request too.
func (f *Front) settings(ctx context.Context, req *request) (to settings, refusal *reply, err error) {
	fifo := strings.HasSuffix(req.target.name, ".fifo")
	if req.target.service == "sns" {
		return settings{topic: true, fifo: fifo, maxBytes: maxSNSBytes, maxBatchBytes: maxSNSBytes}, nil, nil
	}
	var fresh bool
	f.memory.with(req.target, func(s *resourceState, now time.Time) {
		to, fresh = s.settings, now.Sub(s.settingsAt) < settingsLife
	})
	if fresh {
		return to, nil, nil
	}

	query, err := json.Marshal(map[string]any{"QueueUrl": req.target.name, "AttributeNames": []string{"All"}})
	if err != nil {
		return to, nil, err
	}
	like := req.http.Clone(ctx)
	like.Header.Set("X-Amz-Target", "AmazonSQS.GetQueueAttributes")
	answer, err := f.moto.forward(ctx, like, query)
	if err != nil || answer.status != http.StatusOK {
		return to, &answer, err
	}
	var queue struct {
		Attributes struct {
			ContentBasedDeduplication bool `json:",string"`
			DeduplicationScope        string
			MaximumMessageSize        int `json:",string"`
			VisibilityTimeout         int `json:",string"`
		}
	}
	if err := json.Unmarshal(answer.body, &queue); err != nil {
		return to, nil, err
	}
	to = settings{
		fifo:               fifo,
		deduplicateContent: queue.Attributes.ContentBasedDeduplication,
		deduplicateByGroup: queue.Attributes.DeduplicationScope == "messageGroup",
		maxBytes:           queue.Attributes.MaximumMessageSize,
		maxBatchBytes:      maxSQSBytes,
		visibility:         queue.Attributes.VisibilityTimeout,
	}
	f.memory.with(req.target, func(s *resourceState, now time.Time) { s.settings, s.settingsAt = to, now })
	return to, nil, nil
}
