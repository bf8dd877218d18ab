package sqs_test

import (
	"sync"
	"sync/atomic"
	"time"

	awssqs "github.com/aws/aws-sdk-go-v2/service/sqs"
)

// Every running test polls and renews leases. If the machine cannot keep up with them all,
// their calls queue until leases of two seconds run out. So a test waits to begin while
// calls are slow, and a slow machine runs fewer at once.
const (
	alwaysRunning = 4
	probeCalls    = 3
	slowCall      = 50 * time.Millisecond
)

var (
	beginning sync.Mutex
	running   atomic.Int32
)

func (c *cloud) awaitRoom() {
	beginning.Lock()
	defer beginning.Unlock()
	for running.Load() >= alwaysRunning && c.callsAreSlow() {
		time.Sleep(250 * time.Millisecond)
	}
	running.Add(1)
	c.Cleanup(func() { running.Add(-1) })
}

func (c *cloud) callsAreSlow() bool {
	began := time.Now()
	for range probeCalls {
		_, _ = c.sqs.GetQueueUrl(c.Context(), &awssqs.GetQueueUrlInput{QueueName: new("no-such-queue")}) // a refusal takes as long
	}
	return time.Since(began) > probeCalls*slowCall
}
