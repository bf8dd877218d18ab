package foreign

import (
	"bytes"
	"cmp"
	"encoding/json"
	"strings"
)

// awsFormats name no destination. Their letters were for a function or a target,
// which no queue leads to.
var awsFormats = []format{
	{
		name: "lambda",
		// The code is an HTTP status.
		wrote: func(msg Message) bool {
			return hasAll("RequestID", "ErrorMessage")(msg) && countIn(msg.header("ErrorCode")) > 0
		},
		headers: []string{"RequestID", "ErrorCode", "ErrorMessage"},
		read:    func(msg Message, r *Failure) { r.Error = msg.header("ErrorMessage") },
		fresh:   true,
	},
	{
		name: "lambda-destination",
		wrote: func(msg Message) bool {
			request := awsRecordIn(msg.Payload, "functionArn").RequestContext
			return request.FunctionArn != "" && request.Condition != "" && request.Condition != "Success"
		},
		read:  readLambdaDestination,
		fresh: true,
	},
	{
		name:    "eventbridge",
		wrote:   hasAll("RULE_ARN", "ERROR_CODE"),
		headers: []string{"RULE_ARN", "TARGET_ARN", "ERROR_CODE", "ERROR_MESSAGE", "RETRY_ATTEMPTS", "EXHAUSTED_RETRY_CONDITION"},
		read:    readEventBridge,
		fresh:   true,
	},
	{
		name:  "eventbridge-scheduler",
		wrote: hasAll("SCHEDULE_ARN", "ERROR_CODE"),
		headers: []string{
			"SCHEDULE_ARN", "TARGET_ARN", "ERROR_CODE", "ERROR_MESSAGE", "RETRY_ATTEMPTS", "EXHAUSTED_RETRY_CONDITION",
			"EXECUTION_ID", "SCHEDULED_TIME", "IS_PAYLOAD_TRUNCATED",
		},
		read:  readEventBridge,
		fresh: true,
	},
	{
		name: "eventbridge-pipes",
		wrote: func(msg Message) bool {
			pipe := awsRecordIn(msg.Payload, "partnerResourceArn").Context
			return pipe.PartnerResourceArn != "" && pipe.Condition != ""
		},
		read:  readPipes,
		fresh: true,
	},
}

// awsRecord is the payload that a function's destination gets, or a pipe's dead-letter queue.
type awsRecord struct {
	Timestamp      string
	RequestContext struct {
		FunctionArn, Condition string
		ApproximateInvokeCount json.Number
	}
	ResponsePayload struct {
		ErrorMessage, ErrorType string
		// The runtimes differ in the name.
		StackTrace, Trace []string
	}
	Context struct{ PartnerResourceArn, Condition string }
}

// awsRecordIn does not parse a payload that lacks the given word.
func awsRecordIn(payload []byte, word string) (record awsRecord) {
	if bytes.Contains(payload, []byte(word)) {
		// A field of another type is skipped, and any other fault leaves all of them empty.
		_ = json.Unmarshal(payload, &record)
	}
	return record
}

func readLambdaDestination(msg Message, r *Failure) {
	record := awsRecordIn(msg.Payload, "functionArn")
	request, response := record.RequestContext, record.ResponsePayload
	r.Error, r.ErrorType = cmp.Or(response.ErrorMessage, response.ErrorType, request.Condition), response.ErrorType
	var frames []string
	for _, frame := range append(response.StackTrace, response.Trace...) {
		frames = append(frames, strings.TrimRight(frame, "\n"))
	}
	r.Stack = strings.TrimSpace(strings.Join(frames, "\n"))
	r.Consumer, r.Attempts, r.FailedAt = request.FunctionArn, countIn(request.ApproximateInvokeCount.String()), timeIn(record.Timestamp)
}

func readEventBridge(msg Message, r *Failure) {
	r.Error, r.ErrorType = msg.header("ERROR_MESSAGE"), msg.header("ERROR_CODE")
	r.Consumer, r.Attempts = msg.header("TARGET_ARN"), attemptsAfter(msg.header("RETRY_ATTEMPTS"))
}

func readPipes(msg Message, r *Failure) {
	record := awsRecordIn(msg.Payload, "partnerResourceArn")
	r.Error, r.Consumer, r.FailedAt = record.Context.Condition, record.Context.PartnerResourceArn, timeIn(record.Timestamp)
}
