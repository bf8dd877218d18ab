// Package awsname reads and compares the names, ARNs and URLs of SQS queues and SNS
// topics. It does no I/O and imports no SDK, so that every package can use it.
package awsname

import (
	"errors"
	"net/url"
	"regexp"
	"strings"
)

// The services that an [ARN] may be of.
const (
	SQS = "sqs"
	SNS = "sns"
)

// FIFOSuffix ends the name of every FIFO queue and topic, and of no other.
const FIFOSuffix = ".fifo"

// IsFIFO reports whether a name, an ARN or a URL is that of a FIFO queue or topic.
func IsFIFO(name string) bool { return strings.HasSuffix(name, FIFOSuffix) }

// ReplaceDots returns a plain name as AWS knows it: with a dash for each dot but that of [FIFOSuffix].
func ReplaceDots(name string) string {
	stem := strings.TrimSuffix(name, FIFOSuffix)
	return strings.ReplaceAll(stem, ".", "-") + name[len(stem):]
}

// ARN is the address of a queue or a topic.
type ARN struct{ Partition, Service, Region, Account, Name string }

func (a ARN) String() string {
	return strings.Join([]string{"arn", a.Partition, a.Service, a.Region, a.Account, a.Name}, ":")
}

// Beside returns the address of another queue or topic of a's account and region.
func (a ARN) Beside(service, name string) ARN {
	a.Service, a.Name = service, name
	return a
}

// IsBeside reports whether a and other are of one account and region.
func (a ARN) IsBeside(other ARN) bool { return a.Beside(other.Service, other.Name) == other }

var (
	urlStart   = regexp.MustCompile(`(?i)^https?://`)
	partition  = regexp.MustCompile(`^aws(-[a-z]+)*$`)
	regionName = regexp.MustCompile(`^[a-z]{2,4}(-[a-z]+)+-\d+$`)
	accountID  = regexp.MustCompile(`^\d{12}$`)
	name       = regexp.MustCompile(`^[\w-]+(\.fifo)?$`)
)

// IsAddress reports whether text is meant as an ARN or a URL, well formed or not.
func IsAddress(text string) bool {
	return strings.HasPrefix(text, "arn:") || urlStart.MatchString(text)
}

// Parse reads an ARN or a queue's URL. region is for a URL that shows none, as an
// emulator's. The errors do not quote text, since a URL may hold a secret.
func Parse(text, region string) (ARN, error) {
	if urlStart.MatchString(text) {
		return parseURL(text, region)
	}
	parts := strings.Split(text, ":")
	if len(parts) != 6 || parts[0] != "arn" || !partition.MatchString(parts[1]) || parts[2] != SQS && parts[2] != SNS {
		return ARN{}, errors.New("this is not the ARN of a queue or a topic: write it like arn:aws:sqs:eu-west-1:111122223333:orders")
	}
	a := ARN{parts[1], parts[2], parts[3], parts[4], parts[5]}
	if !regionName.MatchString(a.Region) {
		return ARN{}, errors.New("the ARN's fourth part is not a region: write one like eu-west-1")
	}
	return checked(a)
}

// AsARN reads text if it is a well-formed ARN. A queue's URL is not one.
func AsARN(text string) (ARN, bool) {
	if !strings.HasPrefix(text, "arn:") {
		return ARN{}, false
	}
	arn, err := Parse(text, "")
	return arn, err == nil
}

// IsARN reports whether [AsARN] can read text.
func IsARN(text string) bool {
	_, ok := AsARN(text)
	return ok
}

func parseURL(text, region string) (ARN, error) {
	malformed := errors.New("this is not a queue's URL: write it like https://sqs.eu-west-1.amazonaws.com/111122223333/orders, or give the ARN")
	u, err := url.Parse(text)
	if err != nil || u.Host == "" || u.User != nil || u.RawQuery != "" || u.Fragment != "" {
		return ARN{}, malformed
	}
	path := strings.Split(strings.Trim(u.Path, "/"), "/")
	if len(path) < 2 {
		return ARN{}, malformed
	}
	host, last := strings.ToLower(u.Hostname()), len(path)-1
	if host == "queue.amazonaws.com" {
		region = "us-east-1"
	}
	// The region's place differs among the usual, the legacy and a VPC endpoint's host.
	for _, part := range append(strings.Split(host, "."), path[:last-1]...) {
		if regionName.MatchString(part) {
			region = part
		}
	}
	return checked(ARN{Partition(region), SQS, region, path[last-1], path[last]})
}

func checked(a ARN) (ARN, error) {
	switch {
	case !accountID.MatchString(a.Account):
		return ARN{}, errors.New("the ARN or URL has no account: give its 12 digits before the name")
	case !name.MatchString(a.Name):
		return ARN{}, errors.New("the ARN or URL does not end in a name that AWS allows: use only letters, digits and _ -, and .fifo at the end")
	}
	return a, nil
}

// partitions is by the start of a region's name.
var partitions = map[string]string{
	"cn-": "aws-cn", "us-gov-": "aws-us-gov", "eusc-": "aws-eusc",
	"us-iso-": "aws-iso", "us-isob-": "aws-iso-b", "eu-isoe-": "aws-iso-e", "us-isof-": "aws-iso-f",
}

// Partition returns the partition that a region is in.
func Partition(region string) string {
	for start, partition := range partitions {
		if strings.HasPrefix(region, start) {
			return partition
		}
	}
	return "aws"
}

// Canonical turns a queue's URL into its ARN, and returns any other text as it is.
func Canonical(text, region string) string {
	if a, err := Parse(text, region); err == nil {
		return a.String()
	}
	return text
}

// LastPart returns the name in an ARN or a queue's URL, and any other text as it is.
func LastPart(text string) string {
	if a, err := Parse(text, ""); err == nil {
		return a.Name
	}
	return text
}

// Same reports whether two plain names or ARNs stand for one queue or topic. A plain
// name may be either's. locate returns an ARN in the account and region of plain names;
// it may ask AWS, so it is called only to compare a plain name with an ARN that ends in it.
func Same(one, other string, locate func(name string) (arn string, err error)) (bool, error) {
	if IsARN(other) {
		one, other = other, one
	}
	arn, ok := AsARN(one)
	if !ok || arn.Name != other {
		return one == other, nil
	}
	located, err := locate(other)
	if err != nil {
		return false, err
	}
	place, _ := AsARN(located)
	return arn.IsBeside(place), nil
}
