package sqs_test

import (
	"context"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/sqs"
	"github.com/mulligan/mulligan/internal/testbrokers/awsfront"
)

func TestPingNeedsCredentialsAndNoPermission(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"sqs", "sns"} {
		t.Run(kind, func(t *testing.T) {
			s := newService(t, kind)
			answer := func(err *awsfront.Error) {
				s.front.SetHook(func(context.Context, awsfront.Call) awsfront.Fault { return awsfront.Fault{Err: err} })
			}
			answer(awsfront.AccessDenied)
			client := s.open()

			answer(&awsfront.Error{Status: http.StatusForbidden, Code: "InvalidClientTokenId", Message: "The security token is invalid"})
			assert.ErrorContains(t, client.Health(t.Context()), "InvalidClientTokenId")

			s.setReachable(false)
			_, err := brokers.Open(t.Context(), s.cfg, s.driver())
			assert.ErrorContains(t, err, "at http://"+s.proxy.Addr())
		})
	}
}

// tlsEndpoint is an HTTPS endpoint with a CA of its own, which notes who signed the last call.
type tlsEndpoint struct {
	*testing.T
	front  *awsfront.Front
	url    string
	signed atomic.Value
}

// newTLSEndpoint leaves the environment with the tlsEndpoint's CA and no credentials. The
// metadata service is off for all of these tests.
func newTLSEndpoint(t *testing.T) *tlsEndpoint {
	e := &tlsEndpoint{T: t, front: awsfront.New(t)}
	target, err := url.Parse(e.front.URL)
	require.NoError(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		e.signed.Store(r.Header.Get("Authorization"))
		proxy.ServeHTTP(w, r)
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	e.url = server.URL
	for _, name := range []string{
		"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_PROFILE", "AWS_WEB_IDENTITY_TOKEN_FILE",
		"AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
	} {
		t.Setenv(name, "")
	}
	e.setFile("AWS_CONFIG_FILE", "")
	e.setFile("AWS_SHARED_CREDENTIALS_FILE", "")
	e.setFile("AWS_CA_BUNDLE", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	return e
}

func (e *tlsEndpoint) setFile(variable, content string) {
	path := filepath.Join(e.TempDir(), "file")
	require.NoError(e, os.WriteFile(path, []byte(content), 0o600))
	e.Setenv(variable, path)
}

func (e *tlsEndpoint) setKeys() {
	e.Setenv("AWS_ACCESS_KEY_ID", "FROMENV")
	e.Setenv("AWS_SECRET_ACCESS_KEY", secret)
	e.Setenv("AWS_SESSION_TOKEN", secret)
}

func (e *tlsEndpoint) open(scheme string, opts ...sqs.Option) error {
	cfg := brokers.Config{Brokers: map[string]brokers.BrokerConfig{"main": {URL: scheme + "://" + region + "?endpoint=" + e.url}}}
	client, err := brokers.Open(e.Context(), cfg, sqs.Driver(opts...))
	if err != nil {
		assert.NotContains(e, err.Error(), secret)
		return err
	}
	return client.Close()
}

func TestCredentialsComeFromTheDefaultChainOrTheOption(t *testing.T) {
	e := newTLSEndpoint(t)
	signsAs := func(key string, opts ...sqs.Option) {
		require.NoError(t, e.open("sqs", opts...))
		assert.Contains(t, e.signed.Load(), "Credential="+key+"/")
	}
	e.setFile("AWS_SHARED_CREDENTIALS_FILE", "[default]\naws_access_key_id=DEFAULT\naws_secret_access_key=a\n"+
		"[billing]\r\naws_access_key_id = PROFILE\r\naws_secret_access_key = b\r\n")
	signsAs("DEFAULT")
	t.Setenv("AWS_PROFILE", "billing")
	signsAs("PROFILE")
	e.setKeys()
	signsAs("FROMENV")
	signsAs("OPTION", sqs.WithConfig(func(cfg *aws.Config) {
		cfg.Credentials = credentials.NewStaticCredentialsProvider("OPTION", secret, "")
	}))
}

func TestNoCredentialsAreNamed(t *testing.T) {
	e := newTLSEndpoint(t)
	assert.ErrorContains(t, e.open("sqs"), "no AWS credentials: set AWS_PROFILE")
	e.setFile("AWS_CONFIG_FILE", "[default]\ncredential_process = echo SecretAccessKey "+secret+"\n")
	assert.ErrorContains(t, e.open("sqs"), "no AWS credentials: the profile's credential_process")
	assert.Empty(t, e.front.Calls())
}

const otherRole = "arn:aws:iam::" + otherAccount + ":role/team/orders"

func (s *service) assume(role string) {
	main := s.cfg.Brokers["main"]
	main.RoleARN = role
	s.cfg.Brokers["main"] = main
}

func TestRoleMakesNamesThoseOfItsAccount(t *testing.T) {
	s := newService(t, "sns")
	s.assume(otherRole + "\n")
	there := s.place("other account")
	client := s.start(fail)
	publisher, err := client.Publisher("main")
	require.NoError(t, err)
	require.NoError(t, publisher.Publish(s.topic, order("1")))

	there.awaitOne(s.dlq)
	assert.Contains(t, there.attribute(s.queue, "Policy"), there.arn("sns", s.topic))
	assert.Equal(t, 1, s.front.Calls()["AssumeRole"])
}

func TestRolesCredentialsAreRenewedBeforeTheyEnd(t *testing.T) {
	s := newService(t, "sqs")
	s.assume(otherRole)
	var replies atomic.Int32
	s.editReply = func(output any) {
		if assumed, ok := output.(*sts.AssumeRoleOutput); ok && replies.Add(1) == 1 {
			assumed.Credentials.Expiration = new(time.Now().Add(50 * time.Second))
		}
	}
	client := s.open()
	for range 3 {
		require.NoError(t, client.Health(t.Context()))
	}
	assert.Equal(t, 2, s.front.Calls()["AssumeRole"])
}

func TestRoleThatCannotBeAssumedIsNamed(t *testing.T) {
	s := newService(t, "sqs")
	s.assume(otherRole)
	s.front.SetHook(func(context.Context, awsfront.Call) awsfront.Fault {
		return awsfront.Fault{Err: &awsfront.Error{Status: http.StatusForbidden, Code: "AccessDeniedException", Message: "not authorized"}}
	})
	_, err := brokers.Open(t.Context(), s.cfg, s.driver())
	assert.ErrorContains(t, err, "cannot assume the role "+otherRole+" (check that it exists, and that its trust policy")
	assert.ErrorContains(t, err, "allow sts:AssumeRole")
	assert.Equal(t, map[string]int{"AssumeRole": 1}, s.front.Calls(), "nothing is tried with the caller's own credentials")

	s.assume(secret)
	_, err = brokers.Open(t.Context(), s.cfg, s.driver())
	require.ErrorContains(t, err, "brokers.main.role_arn: is not the ARN of an IAM role")
	assert.NotContains(t, err.Error(), secret)
}

func TestBrokersWithRolesOfDifferentAccountsMayShareNames(t *testing.T) {
	t.Parallel()
	cfg := templateConfig("sqs://eu-west-1")
	cfg.Consumers = map[string]brokers.ConsumerConfig{"a": {Broker: "main", Topic: "orders"}, "b": {Broker: "other", Topic: "orders"}}
	cfg.Brokers["other"] = cfg.Brokers["main"]
	_, err := render(cfg)
	require.ErrorContains(t, err, "already taken")
	cfg.Brokers["other"] = brokers.BrokerConfig{URL: "sqs://eu-west-1", RoleARN: otherRole}
	_, err = render(cfg)
	assert.NoError(t, err)
}
