package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/kafka"
	"github.com/mulligan/mulligan/brokers/kafka/mskiam"
	"github.com/mulligan/mulligan/internal/syncbuffer"
	"github.com/mulligan/mulligan/internal/testbrokers/certs"
	"github.com/mulligan/mulligan/internal/testbrokers/server"
	"github.com/mulligan/mulligan/middleware"
	"github.com/mulligan/mulligan/retry"
)

const (
	asCommand = "MULLIGAN_TEST_AS_COMMAND"
	patience  = time.Minute

	region, accessKey, secretKey = "eu-west-1", "AKIDPAT", "s3cret"
	// tokenStart is "https://kafka." in base64.
	tokenStart = "aHR0cHM6Ly9rYWZrY"
)

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		main()
	}
	m.Run()
}

// fixture is a config file, and the variables that the command gets beside the good credentials.
type fixture struct {
	config string
	env    []string
}

func newFixture(t *testing.T, addr, more string) fixture {
	path := filepath.Join(t.TempDir(), "mulligan.yaml")
	text := fmt.Sprintf("consumers: {billing: {topic: orders}}\nbrokers:\n  main:\n    url: kafka://%s\n    sasl: aws-msk-iam\n    provision: true\n%s", addr, more)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return fixture{config: path}
}

func (s fixture) with(env ...string) fixture { return fixture{s.config, env} }

func (s fixture) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, os.Args[0], args...)
	cmd.Env = append([]string{
		asCommand + "=1", "MULLIGAN_CONFIG=" + s.config, "HOME=" + filepath.Dir(s.config), "AWS_EC2_METADATA_DISABLED=true",
		"AWS_REGION=" + region, "AWS_ACCESS_KEY_ID=" + accessKey, "AWS_SECRET_ACCESS_KEY=" + secretKey,
	}, s.env...)
	return cmd
}

func (s fixture) run(t *testing.T, status int, args ...string) string {
	t.Helper()
	cmd := s.command(t.Context(), args...)
	out, _ := cmd.CombinedOutput()
	require.Equal(t, status, cmd.ProcessState.ExitCode(), "%s", out)
	assert.NotContains(t, string(out), secretKey)
	assert.NotContains(t, string(out), tokenStart)
	return string(out)
}

// startService runs a service that dead-letters each message, and returns the payloads that it is given.
func (s fixture) startService(t *testing.T) <-chan string {
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	t.Setenv("AWS_CONFIG_FILE", os.DevNull)
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", os.DevNull)
	t.Setenv("AWS_PROFILE", "")
	t.Setenv("AWS_REGION", region)
	cfg, err := brokers.LoadConfig(s.config)
	require.NoError(t, err)
	login := mskiam.WithCredentials(credentials.NewStaticCredentialsProvider(accessKey, secretKey, "a+session/token="))
	client, err := brokers.Open(t.Context(), cfg, kafka.Driver(login), brokers.WithLogger(slog.New(slog.NewTextHandler(t.Output(), nil))))
	require.NoError(t, err)
	t.Cleanup(func() { _ = client.Close() })
	subscriber, err := client.Subscriber("billing")
	require.NoError(t, err)
	router, err := message.NewRouter(message.RouterConfig{}, watermill.NopLogger{})
	require.NoError(t, err)

	seen, ended := make(chan string, 10), make(chan error, 1)
	router.AddConsumerHandler("billing", "orders", subscriber, func(msg *message.Message) error {
		seen <- string(msg.Payload)
		return retry.Permanent(errors.New("card declined"))
	}).AddMiddleware(middleware.Retry())
	go func() { ended <- router.Run(t.Context()) }()
	t.Cleanup(func() { assert.NoError(t, <-ended) })
	return seen
}

func allowAll(t *testing.T, addr, user string) {
	admin, err := sarama.NewClusterAdmin([]string{addr}, sarama.NewConfig())
	require.NoError(t, err)
	defer admin.Close()
	acl := []*sarama.Acl{{Principal: "User:" + user, Host: "*", Operation: sarama.AclOperationAll, PermissionType: sarama.AclPermissionAllow}}
	require.NoError(t, admin.CreateACLs([]*sarama.ResourceAcls{
		{Resource: sarama.Resource{ResourceType: sarama.AclResourceTopic, ResourceName: "*", ResourcePatternType: sarama.AclPatternLiteral}, Acls: acl},
		{Resource: sarama.Resource{ResourceType: sarama.AclResourceGroup, ResourceName: "*", ResourcePatternType: sarama.AclPatternLiteral}, Acls: acl},
	}))
	require.Eventually(t, func() bool {
		listed, err := admin.ListAcls(sarama.AclFilter{
			ResourceType: sarama.AclResourceAny, ResourcePatternTypeFilter: sarama.AclPatternAny,
			Operation: sarama.AclOperationAny, PermissionType: sarama.AclPermissionAny,
		})
		return err == nil && len(listed) == 2
	}, patience, 20*time.Millisecond)
}

func TestTheIAMLoginOnABrokerThatChecksTheSignature(t *testing.T) {
	if testing.Short() {
		t.Skip("starts a broker, and -short is set")
	}
	files := certs.New(t)
	k, err := server.StartSecureKafka(t.Context(), t.TempDir(), server.KafkaSecurity{
		CA: files.CA, Cert: files.ServerCert, Key: files.ServerKey, Username: "pat", Password: "unused", AWSRegion: region, AWSSecretKey: secretKey,
	})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, k.Stop()) })
	allowAll(t, k.Addr, accessKey)
	trust := fmt.Sprintf("    tls: {ca_file: %q}\n", files.CA)
	s := newFixture(t, k.IAM, trust)

	t.Run("one config serves a service, the commands and serve", func(t *testing.T) {
		s := newFixture(t, k.IAM, trust+fmt.Sprintf("archive: {url: %q}\n", "sqlite://"+filepath.Join(t.TempDir(), "archive.db")))
		s.run(t, 0, "provision")
		s.run(t, 0, "doctor")
		seen := s.startService(t)
		order := filepath.Join(t.TempDir(), "order")
		require.NoError(t, os.WriteFile(order, []byte("order-1"), 0o600))
		s.run(t, 0, "publish", "orders", order)
		awaitLetter := func() {
			require.Eventually(t, func() bool { return len(seen) > 0 }, patience, 20*time.Millisecond)
			assert.Equal(t, "order-1", <-seen)
			require.Eventually(t, func() bool { return strings.Contains(s.run(t, 0, "list", "billing"), "card declined") }, patience, 100*time.Millisecond)
		}
		awaitLetter()
		s.run(t, 0, "redrive", "billing", "--all", "--yes")
		awaitLetter()

		var log syncbuffer.Buffer
		serve := s.command(t.Context(), "serve", "--listen", "127.0.0.1:0")
		serve.Stdout, serve.Stderr = &log, &log
		require.NoError(t, serve.Start())
		assert.Eventually(t, func() bool {
			return !strings.Contains(s.run(t, 0, "list", "--queue", "orders-billing-dlq"), "card declined")
		}, patience, 200*time.Millisecond, "serve moves the letter to the archive: %s", &log)
		require.NoError(t, serve.Process.Signal(os.Interrupt))
		require.NoError(t, serve.Wait(), &log)
		assert.Contains(t, s.run(t, 0, "list", "billing"), "card declined")
	})

	t.Run("TLS needs no setting", func(t *testing.T) {
		newFixture(t, k.IAM, "").with("SSL_CERT_FILE="+files.CA).run(t, 0, "provision")
	})

	t.Run("the doctor's cure is an IAM action", func(t *testing.T) {
		out := s.with("AWS_ACCESS_KEY_ID=AKIDNOBODY").run(t, 0, "doctor")
		assert.Contains(t, out, "allow kafka-cluster:DescribeTopic and kafka-cluster:DescribeTopicDynamicConfiguration on topic orders in")
		assert.NotContains(t, out, "kafka-acls.sh")
	})

	for name, test := range map[string]struct {
		fixture fixture
		want    string
	}{
		"a wrong key":          {s.with("AWS_SECRET_ACCESS_KEY=other"), "refuses the IAM login (allow these AWS credentials kafka-cluster:Connect"},
		"a wrong region":       {s.with("AWS_REGION=us-east-1"), "that the region is the cluster's"},
		"no region":            {s.with("AWS_REGION="), "set AWS_REGION"},
		"no credentials":       {s.with("AWS_ACCESS_KEY_ID=", "AWS_SECRET_ACCESS_KEY="), "no AWS credentials for aws-msk-iam (give this program a role"},
		"a port in the clear":  {newFixture(t, k.SASLInTheClear, ""), "does not seem to speak TLS, which aws-msk-iam needs (use port 9098"},
		"a port with no login": {newFixture(t, k.MutualTLS, fmt.Sprintf("    tls: {ca_file: %q, cert_file: %q, key_file: %q}\n", files.CA, files.ClientCert, files.ClientKey)), "takes no IAM login"},
	} {
		t.Run(name, func(t *testing.T) { assert.Contains(t, test.fixture.run(t, 1, "list", "billing"), test.want) })
	}

	t.Run("a username", func(t *testing.T) {
		assert.Contains(t, newFixture(t, k.IAM, "    username: pat\n").run(t, 2, "list", "billing"), "has no use with aws-msk-iam")
	})
}
