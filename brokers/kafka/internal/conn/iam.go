package conn

import (
	"context"
	"errors"
	"regexp"
	"strings"

	"github.com/IBM/sarama"

	"github.com/mulligan/mulligan/brokers/driver"
)

func wantsIAM(settings driver.Settings) bool {
	return strings.EqualFold(strings.TrimSpace(settings.SASL), "aws-msk-iam")
}

// newIAMLogin is for Amazon MSK, which takes a signed request as an OAUTHBEARER token.
func newIAMLogin(settings driver.Settings, opts Options, seeds []string) (login, error) {
	l := login{mechanism: sarama.SASLTypeOAuth, token: opts.Token, iam: true}
	if opts.SignIAM != nil {
		region := regionOf(seeds)
		l.token = func(ctx context.Context) (string, error) { return opts.SignIAM(ctx, region) }
	}
	switch {
	case l.token == nil:
		return login{}, &driver.ConfigError{Key: "sasl", Problem: "aws-msk-iam needs AWS's signer, which this program does not have: " +
			"import github.com/mulligan/mulligan/brokers/kafka/mskiam, and pass mskiam.WithDefaultCredentials() to kafka.Driver"}
	case settings.Username != "":
		return login{}, &driver.ConfigError{Key: "username", Problem: "has no use with aws-msk-iam, where the AWS credentials name the user: remove it, or change sasl"}
	}
	return l, nil
}

var mskAddress = regexp.MustCompile(`\.kafka(?:-serverless)?\.([a-z0-9-]+)\.amazonaws\.com(?:\.cn)?\.?:\d+$`)

// regionOf returns nothing if no seed has a name of MSK's.
func regionOf(seeds []string) string {
	for _, seed := range seeds {
		if match := mskAddress.FindStringSubmatch(strings.ToLower(seed)); match != nil {
			return match[1]
		}
	}
	return ""
}

func isIAM(cfg *sarama.Config) bool {
	provider, _ := cfg.Net.SASL.TokenProvider.(tokenProvider)
	return provider.iam
}

// iamRefusal returns the cause and the cure if err is a listener's refusal of an IAM login.
func iamRefusal(cfg *sarama.Config, err error) string {
	switch {
	case !isIAM(cfg):
		return ""
	case errors.Is(err, sarama.ErrSASLAuthenticationFailed):
		return "the broker refuses the IAM login (allow these AWS credentials kafka-cluster:Connect on the cluster, " +
			"and check that they have not expired, that the region is the cluster's, and that this machine's clock is right)"
	case IsAny(err, sarama.ErrUnsupportedSASLMechanism, sarama.ErrIllegalSASLState):
		return "this listener takes no IAM login (turn IAM access control on for the cluster, and use its port: 9098, or 9198 for public access)"
	default:
		return ""
	}
}
