package wire

import (
	"encoding/base64"
	"encoding/json"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/awsname"
)

// subjectProperty holds the subject from an SNS envelope.
const subjectProperty = "Subject"

// Received is a message that has been read from a queue.
type Received struct {
	ID                      string
	Receives                int
	SentAt, FirstReceivedAt time.Time
	Size                    int

	Message deadletter.Message
	// Record is the failure record, or nil.
	Record []byte
	// Damage says why Message is still as SQS held it.
	Damage error
}

// Read decodes m. It takes m out of its envelope if it is a notification of envelopedBy,
// the ARN of a topic. That is empty where no envelopes are expected.
func Read(m types.Message, queue, envelopedBy string) Received {
	w := Message{
		body:       aws.ToString(m.Body),
		attributes: make(map[string]attribute, len(m.MessageAttributes)),
		group:      m.Attributes[groupProperty],
		trace:      m.Attributes[traceProperty],
		fifo:       awsname.IsFIFO(queue),
	}
	for name, value := range m.MessageAttributes {
		w.attributes[name] = attribute{aws.ToString(value.DataType), aws.ToString(value.StringValue) + string(value.BinaryValue)}
	}
	r := Received{ID: aws.ToString(m.MessageId), Size: w.Size(), Receives: ReceiveCount(m)}
	r.SentAt, r.FirstReceivedAt = timestamp(m.Attributes["SentTimestamp"]), timestamp(m.Attributes["ApproximateFirstReceiveTimestamp"])

	var subject string
	// A retry is in the same queue with no envelope, and has its failure record at least.
	if envelopedBy != "" && len(w.attributes) == 0 {
		w, subject = unwrap(w, envelopedBy)
	}
	r.Message, r.Record, r.Damage = decode(w)
	if subject != "" {
		setProperty(&r.Message, subjectProperty, subject)
	}
	return r
}

// ReceiveCount says how often m has been received, this time included.
func ReceiveCount(m types.Message) int {
	count, _ := strconv.Atoi(m.Attributes["ApproximateReceiveCount"]) // SQS always sends it
	return count
}

func timestamp(text string) time.Time {
	millis, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return time.Time{}
	}
	return time.UnixMilli(millis).UTC()
}

// unwrap returns what raw delivery would have delivered, or w itself if it is
// not an envelope from the topic.
func unwrap(w Message, topicARN string) (inner Message, subject string) {
	var envelope struct {
		Type, TopicArn, Subject, Message string
		MessageAttributes                map[string]struct{ Type, Value string }
	}
	if json.Unmarshal([]byte(w.body), &envelope) != nil || envelope.Type != "Notification" || envelope.TopicArn != topicARN {
		return w, ""
	}
	inner = Message{body: envelope.Message, attributes: map[string]attribute{}, group: w.group, trace: w.trace, fifo: w.fifo}
	for name, value := range envelope.MessageAttributes {
		attr := attribute{value.Type, value.Value}
		if attr.kind() == "Binary" {
			binary, err := base64.StdEncoding.DecodeString(value.Value)
			if err != nil {
				return w, ""
			}
			attr.value = string(binary)
		}
		inner.attributes[name] = attr
	}
	return inner, envelope.Subject
}
