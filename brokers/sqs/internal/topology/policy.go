package topology

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/mulligan/mulligan/internal/awsname"
)

const (
	snsPrincipal = "sns.amazonaws.com"
	// AWSManagedKey is the one KMS key whose policy cannot be made to allow SNS.
	AWSManagedKey = "alias/aws/sqs"
)

// defaultRegions is closed: every region since March 2019 is one that accounts opt in to.
var defaultRegions = strings.Fields(`us-east-1 us-east-2 us-west-1 us-west-2 ca-central-1 sa-east-1
	eu-central-1 eu-north-1 eu-west-1 eu-west-2 eu-west-3
	ap-northeast-1 ap-northeast-2 ap-northeast-3 ap-south-1 ap-southeast-1 ap-southeast-2`)

// snsPrincipals is who SNS is to a queue. Into or out of an opt-in region, it goes by that region's name.
func snsPrincipals(topicRegion, queueRegion string) []string {
	principals := []string{snsPrincipal}
	for _, region := range []string{topicRegion, queueRegion} {
		if topicRegion != queueRegion && awsname.Partition(region) == "aws" && !slices.Contains(defaultRegions, region) {
			principals = append(principals, "sns."+region+".amazonaws.com")
		}
	}
	return principals
}

// allowStatement lets the one topic send to the queue. Without it SNS accepts a
// message and then drops it. In a template an ARN may be an expression.
func allowStatement(topic, queue any, principals []string) object {
	var service any = principals
	if len(principals) == 1 {
		service = principals[0]
	}
	return object{
		"Effect":    "Allow",
		"Principal": object{"Service": service},
		"Action":    "sqs:SendMessage",
		"Resource":  queue,
		"Condition": object{"ArnEquals": object{"aws:SourceArn": topic}},
	}
}

func accessPolicy(statement object) object {
	return object{"Version": "2012-10-17", "Statement": []object{statement}}
}

// PolicyAllowing returns the queue's access policy, which may be empty, with a statement for the topic added.
func PolicyAllowing(q Queue, topicARN string) (string, error) {
	topic, _ := awsname.AsARN(topicARN)
	at, _ := awsname.AsARN(q.ARN)
	statement := allowStatement(topicARN, q.ARN, snsPrincipals(topic.Region, at.Region))
	if q.AccessPolicy == "" {
		return JSONText(accessPolicy(statement)), nil
	}
	var policy map[string]json.RawMessage
	if err := json.Unmarshal([]byte(q.AccessPolicy), &policy); err != nil {
		return "", fmt.Errorf("read the access policy of queue %q: %w", q.Name, err)
	}
	var statements oneOrMore[json.RawMessage]
	_ = json.Unmarshal(policy["Statement"], &statements) // it fails only where there is none
	merged := object{}
	for name, value := range policy {
		merged[name] = value
	}
	merged["Statement"] = append(statements, json.RawMessage(JSONText(statement)))
	return JSONText(merged), nil
}

// oneOrMore is a list that a policy may write as its only item.
type oneOrMore[T any] []T

func (l *oneOrMore[T]) UnmarshalJSON(text []byte) error {
	if text[0] == '[' {
		return json.Unmarshal(text, (*[]T)(l))
	}
	*l = make([]T, 1)
	return json.Unmarshal(text, &(*l)[0])
}

type statement struct {
	Effect    string
	Action    oneOrMore[string]
	Principal json.RawMessage
	Condition map[string]map[string]oneOrMore[any]
}

// PolicyExcludes reports whether an access policy certainly does not let the topic send.
// It is no full evaluation: whatever it does not understand may allow the topic.
func PolicyExcludes(policy, topicARN string) bool {
	if policy == "" {
		return true
	}
	var document struct{ Statement oneOrMore[statement] }
	if json.Unmarshal([]byte(policy), &document) != nil {
		return false
	}
	return !slices.ContainsFunc(document.Statement, func(s statement) bool { return s.mayAllow(topicARN) })
}

func (s statement) mayAllow(topicARN string) bool {
	principal := string(s.Principal)
	if s.Effect != "Allow" || principal != "" && !strings.Contains(principal, `"*"`) && !strings.Contains(principal, `"sns.`) {
		return false
	}
	if s.Action != nil && !slices.ContainsFunc(s.Action, func(action string) bool { return isLike("sqs:sendmessage", strings.ToLower(action)) }) {
		return false
	}
	for operator, keys := range s.Condition {
		for key, patterns := range keys {
			if strings.EqualFold(key, "aws:SourceArn") && matchOperator.MatchString(operator) &&
				!slices.ContainsFunc(patterns, func(pattern any) bool { return isLike(topicARN, fmt.Sprint(pattern)) }) {
				return false
			}
		}
	}
	return true
}

var (
	matchOperator = regexp.MustCompile(`(Arn|String)(Equals|Like)(IfExists)?$`)
	wildcards     = strings.NewReplacer(`\*`, ".*", `\?`, ".")
)

// isLike takes a pattern with a policy variable to match.
func isLike(text, pattern string) bool {
	matches, _ := regexp.MatchString("^"+wildcards.Replace(regexp.QuoteMeta(pattern))+"$", text) // all else in it is quoted
	return matches || strings.Contains(pattern, "${")
}
