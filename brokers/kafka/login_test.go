package kafka_test

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/kafka"
	"github.com/mulligan/mulligan/internal/testbrokers/certs"
	"github.com/mulligan/mulligan/internal/testbrokers/server"
)

// Every password holds secret, and every token holds tokenHeader.
const (
	secret      = "s3cret"
	tokenHeader = "eyJhbGciOiJub25lIn0" // {"alg":"none"}

	plainPassword = secret + "-plain"
	// SASLprep would change the last character, which Kafka does not.
	scramPassword = secret + ` ,="é½`
)

// secured is a Kafka with TLS, SASL and ACLs.
type secured struct {
	*server.SecureKafka
	certs certs.Files
}

func TestOnASecuredBroker(t *testing.T) {
	if testing.Short() {
		t.Skip("starts a broker, and -short is set")
	}
	t.Parallel()
	files := certs.New(t)
	k, err := server.StartSecureKafka(t.Context(), t.TempDir(), server.KafkaSecurity{
		CA: files.CA, Cert: files.ServerCert, Key: files.ServerKey, Username: "pat", Password: plainPassword,
	})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, k.Stop()) })
	s := secured{k, files}
	// The controller takes one change for a user at a time.
	for user, mechanism := range map[string]sarama.ScramMechanismType{"sam256": sarama.SCRAM_MECHANISM_SHA_256, "sam512": sarama.SCRAM_MECHANISM_SHA_512} {
		results, err := s.root(t).admin().UpsertUserScramCredentials([]sarama.AlterUserScramCredentialsUpsert{
			{Name: user, Mechanism: mechanism, Iterations: 4096, Salt: []byte(rand.Text()), Password: []byte(scramPassword)},
		})
		require.NoError(t, err)
		require.Equal(t, sarama.ErrNoError, results[0].ErrorCode)
	}
	s.root(t).grant("nobody", onTopics(sarama.AclOperationDescribe, "nothing")) // once this shows, so do the users

	for name, test := range map[string]func(*testing.T){
		"each login works":                           s.eachLoginWorks,
		"each mistake is named":                      s.eachMistakeIsNamed,
		"the least permissions suffice":              s.leastPermissionsSuffice,
		"a consumer is told what it lacks":           s.aConsumerIsToldWhatItLacks,
		"a retry topic out of reach":                 s.aLongerRetryTopicThatIsOutOfReachHoldsUpNothing,
		"others are told what they lack":             s.othersAreToldWhatTheyLack,
		"a check without permission is not made":     s.aCheckWithoutPermissionIsNotMade,
		"under IAM a cure names the policy":          s.underIAMACureNamesThePolicy,
		"letters for a closed topic are skipped":     s.lettersForAClosedTopicAreSkipped,
		"unreadable removals are not taken for none": s.removalsThatCannotBeReadAreNotTakenForNone,
		"trimming and expiry need no permission":     s.trimmingAndExpiryNeedNoPermission,
		"erasing says what it may not do":            s.erasingSaysWhatItMayNotDo,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}

// root may do anything.
func (s secured) root(t *testing.T) *cluster { return clusterAt(t, "kafka://"+s.Addr) }

func (s secured) trust() *brokers.TLSConfig { return &brokers.TLSConfig{CAFile: s.certs.CA} }

func (s secured) withCertificate(from certs.Files) *brokers.TLSConfig {
	return &brokers.TLSConfig{CAFile: s.certs.CA, CertFile: from.ClientCert, KeyFile: from.ClientKey}
}

func token(user string, life time.Duration) kafka.Option {
	return kafka.WithTokenProvider(func(context.Context) (string, error) {
		claims := fmt.Appendf(nil, `{"sub":%q,"iat":%d,"exp":%d}`, user, time.Now().Add(-2*time.Hour).Unix(), time.Now().Add(life).Unix())
		return tokenHeader + "." + base64.RawURLEncoding.EncodeToString(claims) + ".\n", nil
	})
}

// via returns a that connects to addr as given, and the log that it writes.
func (a *app) via(addr string, broker brokers.BrokerConfig, opts ...kafka.Option) (*app, *strings.Builder) {
	other, log := *a, new(strings.Builder)
	broker.URL = "kafka://" + addr
	other.broker, other.driver, other.log = broker, kafka.Driver(opts...), log
	a.t.Cleanup(func() { assertNoSecret(a.t, log.String()) })
	return &other, log
}

func assertNoSecret(t *testing.T, text string) {
	t.Helper()
	assert.NotContains(t, text, secret)
	assert.NotContains(t, text, tokenHeader)
}

func (s secured) eachLoginWorks(t *testing.T) {
	for name, test := range map[string]struct {
		user, addr string
		broker     brokers.BrokerConfig
		opts       []kafka.Option
		warns      bool
	}{
		"client certificate": {user: "CN=" + certs.ClientName, addr: s.MutualTLS, broker: brokers.BrokerConfig{TLS: s.withCertificate(s.certs)}},
		"plain":              {user: "pat", addr: s.SASLOverTLS, broker: brokers.BrokerConfig{TLS: s.trust(), Username: "pat", Password: plainPassword}},
		"plain in the clear": {user: "pat", addr: s.SASLInTheClear, broker: brokers.BrokerConfig{Username: "pat", Password: plainPassword}, warns: true},
		"scram-sha-256":      {user: "sam256", addr: s.SASLOverTLS, broker: brokers.BrokerConfig{TLS: s.trust(), Username: "sam256", Password: scramPassword, SASL: "scram-sha-256"}},
		"SCRAM-SHA-512":      {user: "sam512", addr: s.SASLOverTLS, broker: brokers.BrokerConfig{TLS: s.trust(), Username: "sam512", Password: scramPassword, SASL: "SCRAM-SHA-512"}},
		"token":              {user: "tom", addr: s.SASLOverTLS, broker: brokers.BrokerConfig{TLS: s.trust()}, opts: []kafka.Option{token("tom", time.Hour)}},
		"a username outranks a token, and TLS stays on": {
			user: "pat", addr: s.SASLOverTLS, broker: brokers.BrokerConfig{TLS: s.trust(), Username: "pat", Password: plainPassword},
			opts: []kafka.Option{token("nobody", time.Hour), kafka.WithConfig(func(cfg *sarama.Config) { cfg.Net.TLS.Enable = false })},
		},
	} {
		t.Run(name, func(t *testing.T) {
			root := newAppOn(s.root(t))
			root.createTopic(root.topic, 1, nil)
			root.grant(test.user, onTopics(sarama.AclOperationWrite, root.topic))
			a, log := root.via(test.addr, test.broker, test.opts...)
			a.publish(text("order"))
			assert.Len(t, root.records(root.topic), 1)
			assert.Equal(t, test.warns, strings.Contains(log.String(), "sends the password in the clear"))
		})
	}
}

func (s secured) eachMistakeIsNamed(t *testing.T) {
	stranger := certs.New(t)
	login := func(tls *brokers.TLSConfig, user, password, sasl string) brokers.BrokerConfig {
		return brokers.BrokerConfig{TLS: tls, Username: user, Password: password, SASL: sasl}
	}
	only := func(tls *brokers.TLSConfig) brokers.BrokerConfig { return brokers.BrokerConfig{TLS: tls} }
	failing := kafka.WithTokenProvider(func(context.Context) (string, error) { return "", errors.New("the issuer is down") })

	for _, test := range []struct {
		want, addr string
		broker     brokers.BrokerConfig
		opts       []kafka.Option
	}{
		{"wrong username or password for SASL PLAIN", s.SASLOverTLS, login(s.trust(), "pat", secret, ""), nil},
		{"wrong username or password for SASL SCRAM-SHA-256", s.SASLOverTLS, login(s.trust(), "sam256", secret, "scram-sha-256"), nil},
		{"wrong username or password for SASL SCRAM-SHA-512", s.SASLOverTLS, login(s.trust(), "sam256", scramPassword, "scram-sha-512"), nil},
		{"refuses the token", s.SASLOverTLS, only(s.trust()), []kafka.Option{token("tom", -time.Hour)}},
		{"gave no token: the issuer is down", s.SASLOverTLS, only(s.trust()), []kafka.Option{failing}},
		{"does not offer SASL SCRAM-SHA-256", s.SASLInTheClear, login(nil, "sam256", scramPassword, "scram-sha-256"), nil},
		{"require a login", s.SASLOverTLS, only(s.trust()), nil},
		{"require a login", s.SASLInTheClear, only(nil), nil},
		{"takes no login", s.MutualTLS, login(s.withCertificate(s.certs), "pat", plainPassword, ""), nil},
		{"certificate is not trusted", s.SASLOverTLS, login(&brokers.TLSConfig{CAFile: stranger.CA}, "pat", plainPassword, ""), nil},
		{"certificate is not trusted", s.MutualTLS, only(&brokers.TLSConfig{}), nil},
		{"certificate is for another name", s.SASLOverTLS, only(&brokers.TLSConfig{CAFile: s.certs.CA, ServerName: "kafka.example"}), nil},
		{"requires a client certificate", s.MutualTLS, only(s.trust()), nil},
		{"refuses the client certificate", s.MutualTLS, only(s.withCertificate(stranger)), nil},
		{"does not seem to speak TLS", s.Addr, only(s.trust()), nil},
		{"does not seem to speak TLS", s.SASLInTheClear, login(s.trust(), "pat", plainPassword, ""), nil},
		{"seems to require TLS", s.MutualTLS, only(nil), nil},
		{"seems to require TLS", s.SASLOverTLS, login(nil, "pat", plainPassword, ""), nil},
	} {
		t.Run(test.want, func(t *testing.T) {
			a, _ := newAppOn(s.root(t)).via(test.addr, test.broker, test.opts...)
			_, err := a.tryOpen()
			require.ErrorContains(t, err, test.want)
			require.NotErrorIs(t, err, context.DeadlineExceeded)
			assertNoSecret(t, err.Error())
			t.Log(err)
		})
	}
}

func TestALoginThatCannotWorkIsRefusedBeforeConnecting(t *testing.T) {
	for want, broker := range map[string]brokers.BrokerConfig{
		"sasl: unknown mechanism":         {SASL: secret, Username: "pat", Password: plainPassword},
		"username: is missing":            {SASL: "Scram-Sha-512"},
		"password: is missing":            {Username: "pat"},
		"sasl: oauthbearer needs a token": {SASL: "oauthbearer"},
		"sasl: aws-msk-iam needs AWS's signer, which this program does not have: import": {SASL: "aws-msk-iam"},
	} {
		broker.URL = "kafka://127.0.0.1:1"
		_, err := brokers.Open(t.Context(), brokers.Config{Brokers: map[string]brokers.BrokerConfig{"main": broker}}, kafka.Driver())
		require.ErrorAs(t, err, new(*brokers.ConfigError))
		require.ErrorContains(t, err, "brokers.main."+want)
		assertNoSecret(t, err.Error())
	}
}
