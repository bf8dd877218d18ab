package doctor

import (
	"cmp"

	"github.com/mulligan/mulligan/brokers/internal/findings"
	"github.com/mulligan/mulligan/brokers/sqs/internal/topology"
	"github.com/mulligan/mulligan/internal/awsname"
	"github.com/mulligan/mulligan/internal/shell"
)

const useOtherAccount = "run the doctor with credentials, or a role_arn, of that account"

func creationCure(name string) string {
	if awsname.IsARN(name) {
		return topology.NeverCreated
	}
	return findings.Provision
}

// command is a line for the AWS CLI in a POSIX shell, for the region of a queue or topic.
func (d *checker) command(subject string, words ...string) string {
	arn, _ := awsname.AsARN(subject)
	words = append(words, "--region", cmp.Or(arn.Region, d.url.Region))
	if d.url.Endpoint != "" {
		words = append(words, "--endpoint-url", d.url.Endpoint)
	}
	return shell.Command("aws", words...)
}

func (d *checker) setAttributeCommand(q queueLookup, name, value string) string {
	return d.setAttributesCommand(q, map[string]string{name: value})
}

func (d *checker) setAttributesCommand(q queueLookup, attributes map[string]string) string {
	return d.command(q.Name, "sqs", "set-queue-attributes", "--queue-url", q.URL, "--attributes", topology.JSONText(attributes))
}

func (d *checker) putAlarmCommand() string {
	queue := awsname.LastPart(d.route.DeadLetterQueue)
	input := topology.AlarmOn(queue, "YOUR_TOPIC_ARN")
	input["AlarmName"] = queue + "-not-empty"
	return d.command(d.route.DeadLetterQueue, "cloudwatch", "put-metric-alarm", "--cli-input-json", topology.JSONText(input))
}
