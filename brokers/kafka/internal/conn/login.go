package conn

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/IBM/sarama"
	"github.com/xdg-go/scram"

	"github.com/mulligan/mulligan/brokers/driver"
)

const tokenTimeout = 10 * time.Second

// login is who the client is to SASL. It has no mechanism where there is none.
type login struct {
	mechanism          sarama.SASLMechanism
	username, password string
	token              func(context.Context) (string, error)
	// iam says that the token is for Amazon MSK's IAM.
	iam bool
}

var scramHashes = map[sarama.SASLMechanism]scram.HashGeneratorFcn{
	sarama.SASLTypeSCRAMSHA256: scram.SHA256,
	sarama.SASLTypeSCRAMSHA512: scram.SHA512,
}

func newLogin(settings driver.Settings, token func(context.Context) (string, error)) (login, error) {
	l := login{
		mechanism: sarama.SASLMechanism(strings.ToUpper(strings.TrimSpace(settings.SASL))),
		username:  settings.Username, password: settings.Password, token: token,
	}
	refuse := func(key, problem string) (login, error) {
		return login{}, &driver.ConfigError{Key: key, Problem: problem}
	}
	switch {
	case l.mechanism != "":
	case l.username != "":
		l.mechanism = sarama.SASLTypePlaintext
	case token != nil:
		l.mechanism = sarama.SASLTypeOAuth
	default:
		return l, nil
	}
	switch bearer := l.mechanism == sarama.SASLTypeOAuth; {
	case bearer && token == nil:
		return refuse("sasl", "oauthbearer needs a token, and this program has no source of one: pass kafka.WithTokenProvider to kafka.Driver or, for Amazon MSK, set sasl to aws-msk-iam")
	case bearer && l.username != "":
		return refuse("username", "has no use with oauthbearer, where the token names the user: remove it, or change sasl")
	case bearer:
	case l.mechanism != sarama.SASLTypePlaintext && scramHashes[l.mechanism] == nil:
		return refuse("sasl", "unknown mechanism: use plain, scram-sha-256, scram-sha-512, oauthbearer or aws-msk-iam")
	case l.username == "":
		return refuse("username", fmt.Sprintf("is missing or empty, and SASL %s needs one", l.mechanism))
	case l.password == "":
		return refuse("password", fmt.Sprintf("is missing or empty, and SASL %s needs one", l.mechanism))
	}
	return l, nil
}

func (l login) apply(life context.Context, cfg *sarama.Config) {
	if l.mechanism == "" {
		return
	}
	sasl := &cfg.Net.SASL
	sasl.Enable, sasl.Mechanism, sasl.User, sasl.Password = true, l.mechanism, l.username, l.password
	if hash := scramHashes[l.mechanism]; hash != nil {
		sasl.SCRAMClientGeneratorFunc = func() sarama.SCRAMClient { return &scramClient{hash: hash} }
	}
	if l.mechanism == sarama.SASLTypeOAuth {
		sasl.TokenProvider = tokenProvider{life, l.token, l.iam}
	}
}

// warnIfExposed goes by sarama's settings, since kafka.WithConfig may supply the TLS or the login.
func warnIfExposed(logger *slog.Logger, cfg *sarama.Config) {
	if sasl := cfg.Net.SASL; sasl.Enable && !cfg.Net.TLS.Enable {
		switch sasl.Mechanism {
		case "", sarama.SASLTypePlaintext:
			logger.Warn("SASL PLAIN without TLS sends the password in the clear; add tls to the broker's settings")
		case sarama.SASLTypeOAuth:
			logger.Warn("SASL OAUTHBEARER without TLS sends the token in the clear; add tls to the broker's settings")
		}
	}
}

type scramClient struct {
	hash scram.HashGeneratorFcn
	*scram.ClientConversation
}

// Begin leaves out SASLprep, as Kafka does: it would change some passwords that are not ASCII.
func (c *scramClient) Begin(username, password, authzID string) error {
	client, err := c.hash.NewClientUnprepped(username, password, authzID)
	if err == nil {
		c.ClientConversation = client.NewConversation()
	}
	return err
}

var errNoToken = errors.New("the token provider gave no token")

type tokenProvider struct {
	life  context.Context
	token func(context.Context) (string, error)
	iam   bool
}

func (p tokenProvider) Token() (*sarama.AccessToken, error) {
	ctx, cancel := context.WithTimeout(p.life, tokenTimeout)
	defer cancel()
	token, err := p.token(ctx)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errNoToken, err)
	}
	// A token that is read from a file often ends in a newline.
	token = strings.TrimSpace(token)
	if token == "" {
		return nil, errNoToken
	}
	return &sarama.AccessToken{Token: token}, nil
}
