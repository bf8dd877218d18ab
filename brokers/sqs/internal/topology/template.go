package topology

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/internal/awsname"
)

const (
	maxStackResources = 500
	alarmTopicID      = "DeadLetterAlarms"
)

// stack is a CloudFormation template. Its maps are by logical id.
type stack struct {
	Version     string `json:"AWSTemplateFormatVersion"`
	Description string
	Parameters  object `json:",omitempty"`
	Conditions  object `json:",omitempty"`
	Resources   map[string]stackResource
	Outputs     object

	region string
}

type stackResource struct {
	Type                string
	Condition           string `json:",omitempty"`
	DependsOn           string `json:",omitempty"`
	DeletionPolicy      string `json:",omitempty"`
	UpdateReplacePolicy string `json:",omitempty"`
	Properties          object `json:",omitempty"`
}

// Template is [driver.Templater.Template], for CloudFormation.
func Template(names *Names, routes []driver.Route) ([]byte, error) {
	if len(routes) == 0 {
		return nil, errors.New("no consumer uses this broker, so a template would have no queue: add a consumer")
	}
	s := stack{
		Version:     "2010-09-09",
		Description: "Mulligan's queues and dead-letter alarms, for " + names.url.Region,
		Parameters:  object{}, Conditions: object{}, region: names.url.Region,
		Resources: map[string]stackResource{alarmTopicID: {Type: "AWS::SNS::Topic"}},
		Outputs: object{"AlarmTopicArn": object{
			"Description": "Subscribe to this topic to hear of dead letters", "Value": ref(alarmTopicID),
		}},
	}
	for _, route := range routes {
		s.add(names.Spec(route), names.origin(route))
	}
	if len(s.Resources) > maxStackResources {
		return nil, fmt.Errorf("the template would have %d resources and CloudFormation allows %d: split the consumers among several configs",
			len(s.Resources), maxStackResources)
	}
	text, err := json.MarshalIndent(s, "", "  ")
	return append(text, '\n'), err
}

// origin is the queue that the route's messages first come from, through any dead-letter queues.
func (n *Names) origin(route driver.Route) string {
	for range n.routes {
		owner := slices.IndexFunc(n.routes, func(r driver.Route) bool { return r.DeadLetterQueue == route.Queue })
		if owner < 0 || awsname.IsARN(route.Queue) {
			break
		}
		route = n.routes[owner]
	}
	return route.Queue
}

// add describes again, in the same words, what an earlier route shares with this one.
// It leaves out what is named by ARN, and what SQS cannot do across regions.
func (s *stack) add(spec Spec, origin string) {
	deadLetters, named := awsname.AsARN(spec.deadLetters.name)
	inRegion := !named || deadLetters.Region == s.region
	for _, q := range spec.queues() {
		if awsname.IsARN(q.name) {
			continue
		}
		properties := typed(q.attributes())
		properties["QueueName"] = q.name
		if awsname.IsARN(origin) {
			properties["KmsMasterKeyId"] = s.keyOf(origin)
		}
		if q == spec.source && spec.MaxReceives > 0 && inRegion {
			policy := object{"deadLetterTargetArn": queueARN(spec.deadLetters.name), "maxReceiveCount": spec.MaxReceives}
			if named {
				policy = onlyIf(s.inAccount(deadLetters.Account), policy)
			}
			properties["RedrivePolicy"] = policy
		}
		s.Resources[logicalID("Queue", q.name)] = retained(stackResource{Type: "AWS::SQS::Queue", Properties: properties})
	}
	if inRegion {
		alarm := stackResource{Type: "AWS::CloudWatch::Alarm", Properties: AlarmOn(awsname.LastPart(spec.deadLetters.name), ref(alarmTopicID))}
		if named {
			alarm.Condition = s.inAccount(deadLetters.Account)
		}
		s.Resources[logicalID("Alarm", spec.deadLetters.name)] = alarm
	}
	if spec.Topic != "" {
		s.subscribe(spec.source.name, spec.Topic)
	}
}

// inAccount returns the condition that the stack is deployed in that account.
func (s *stack) inAccount(account string) string {
	condition := "InAccount" + account
	s.Conditions[condition] = object{"Fn::Equals": []any{ref("AWS::AccountId"), account}}
	return condition
}

// keyOf asks for the KMS key of a queue that exists. The parameter has no default,
// so that letters are never left unencrypted by an oversight.
func (s *stack) keyOf(queue string) object {
	parameter, condition := logicalID("KeyOf", awsname.LastPart(queue)), logicalID("HasKey", awsname.LastPart(queue))
	s.Parameters[parameter] = object{
		"Description": "The KMS key for the queues that serve " + awsname.LastPart(queue) + ", as a rule its own, or none",
		"Type":        "String", "MinLength": 1,
	}
	s.Conditions[condition] = object{"Fn::Not": []any{object{"Fn::Equals": []any{ref(parameter), "none"}}}}
	return onlyIf(condition, ref(parameter))
}

func onlyIf(condition string, value object) object {
	return object{"Fn::If": []any{condition, value, ref("AWS::NoValue")}}
}

// addTopic returns the topic's ARN. Services share a topic, and only one stack can own it.
func (s *stack) addTopic(name string) object {
	id, parameter, condition := logicalID("Topic", name), logicalID("Create", name), logicalID("Owns", name)
	s.Parameters[parameter] = object{
		"Description": "Whether to create the topic " + name + ". Choose false if it exists",
		"Type":        "String", "AllowedValues": []string{"true", "false"}, "Default": "true",
	}
	s.Conditions[condition] = object{"Fn::Equals": []any{ref(parameter), "true"}}
	properties := typed(topicAttributes(name))
	properties["TopicName"] = name
	s.Resources[id] = retained(stackResource{Type: "AWS::SNS::Topic", Condition: condition, Properties: properties})
	return object{"Fn::If": []any{condition, ref(id), object{"Fn::Sub": "arn:${AWS::Partition}:sns:${AWS::Region}:${AWS::AccountId}:" + name}}}
}

// subscribe leaves a queue that is named by ARN to its owner: a QueuePolicy would replace
// its access policy, and without one SNS would drop what it is given.
func (s *stack) subscribe(queue, topic string) {
	var topicARN any = topic
	arn, named := awsname.AsARN(topic)
	if !named {
		topicARN, arn.Region = s.addTopic(topic), s.region
	}
	if awsname.IsARN(queue) {
		return
	}
	policy := logicalID("Policy", queue)
	s.Resources[policy] = stackResource{Type: "AWS::SQS::QueuePolicy", Properties: object{
		"Queues":         []object{ref(logicalID("Queue", queue))},
		"PolicyDocument": accessPolicy(allowStatement(topicARN, queueARN(queue), snsPrincipals(arn.Region, s.region))),
	}}
	properties := typed(subscriptionAttributes())
	properties["TopicArn"], properties["Protocol"], properties["Endpoint"] = topicARN, "sqs", queueARN(queue)
	if arn.Region != s.region {
		properties["Region"] = arn.Region
	}
	// Until the policy is there, SNS would drop what it is given.
	s.Resources[logicalID("Subscription", queue)] = stackResource{Type: "AWS::SNS::Subscription", DependsOn: policy, Properties: properties}
}

func retained(r stackResource) stackResource {
	r.DeletionPolicy, r.UpdateReplacePolicy = "Retain", "Retain"
	return r
}

// typed takes attributes that are numbers or booleans out of their quotes.
func typed(attributes map[string]string) object {
	properties := object{}
	for name, value := range attributes {
		properties[name] = value
		if json.Valid([]byte(value)) {
			properties[name] = json.RawMessage(value)
		}
	}
	return properties
}

func ref(id string) object { return object{"Ref": id} }

func queueARN(name string) any {
	if awsname.IsARN(name) {
		return name
	}
	return object{"Fn::GetAtt": []string{logicalID("Queue", name), "Arn"}}
}

var kebabCase = regexp.MustCompile(`^[a-z][a-z0-9]*(-[a-z][a-z0-9]*)*$`)

// idEscapes uses Z, the rarest letter in a name, for what an id cannot hold.
var idEscapes = strings.NewReplacer("-", "Zh", "_", "Zu", ".", "Zd", ":", "Zc", "Z", "Zz")

// logicalID must never change, or CloudFormation would try to replace the queue.
// Different names have different ids: a name in kebab case goes into camel case, and any
// other is escaped behind a digit, with which none of those starts.
func logicalID(kind, name string) string {
	const maxLength = 255
	id := kind + "0" + idEscapes.Replace(name)
	if stem, fifo := strings.CutSuffix(name, awsname.FIFOSuffix); kebabCase.MatchString(stem) {
		id = kind
		if fifo {
			id = "Fifo" + kind
		}
		for word := range strings.SplitSeq(stem, "-") {
			id += strings.ToUpper(word[:1]) + word[1:]
		}
	}
	if len(id) > maxLength {
		return fmt.Sprintf("%s1%x", kind, sha256.Sum256([]byte(name)))
	}
	return id
}
