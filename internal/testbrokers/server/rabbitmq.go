package server

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/mulligan/mulligan/internal/testbrokers"
)

// EnvRabbitMQSource names the variable that chooses which RabbitMQ to start:
// "conda" or "system". Unset, it is conda's wherever micromamba is on the PATH.
const EnvRabbitMQSource = "MULLIGAN_TEST_RABBITMQ_SOURCE"

const rabbitMQVersion = "4.2.5"

// Debian's /usr/sbin/rabbitmq-server is a wrapper that switches to the service's
// user and directories. The scripts behind it run as anyone.
const debianRabbitMQ = "/usr/lib/rabbitmq/bin"

const rabbitMQConfig = `listeners.tcp.1 = 127.0.0.1:%d
management.tcp.ip = 127.0.0.1
management.tcp.port = %d
log.console = true
log.console.level = warning
log.file = false
`

// Spinning schedulers would take the cores from the tests. The flags reach every
// Erlang node that the scripts start, so that none listens beyond loopback.
const erlangFlags = "+sbwt none +sbwtdcpu none +sbwtdio none -kernel inet_dist_use_interface {127,0,0,1}"

// erlang is what the nodes of one cluster share.
type erlang struct {
	script, epmd string
	// home holds the cookie.
	home       string
	mapperPort int
}

func newErlang(ctx context.Context, home string) (e erlang, err error) {
	e.home = home
	if e.script, e.epmd, err = findRabbitMQ(ctx); err != nil {
		return e, err
	}
	if err := os.WriteFile(filepath.Join(home, ".erlang.cookie"), []byte(rand.Text()), 0o600); err != nil {
		return e, err
	}
	return e, pickPorts(&e.mapperPort)
}

// mapper is epmd. Left to itself, Erlang starts it as a daemon that nothing stops.
func (e erlang) mapper() *Process {
	return &Process{Lock: filepath.Join(e.home, "epmd.lock"), Args: []string{e.epmd, "-address", "127.0.0.1", "-port", strconv.Itoa(e.mapperPort)}}
}

func (s *Server) prepareRabbitMQ(ctx context.Context) error {
	e, err := newErlang(ctx, s.Dir)
	if err != nil {
		return err
	}
	s.Processes = []*Process{e.mapper()}
	return s.prepareRabbitMQNode(e, "mulligan@localhost", "")
}

// RabbitMQNodeName is RabbitMQ's name for the node of a [Cluster] with that index.
func RabbitMQNodeName(index int) string { return fmt.Sprintf("mulligan%d@localhost", index+1) }

func (c *Cluster) prepareRabbitMQ(ctx context.Context, dir string) error {
	e, err := newErlang(ctx, dir)
	if err != nil {
		return err
	}
	peers := "cluster_formation.peer_discovery_backend = classic_config\n"
	for i := range c.Nodes {
		peers += fmt.Sprintf("cluster_formation.classic_config.nodes.%d = %s\n", i+1, RabbitMQNodeName(i))
	}
	for i, s := range c.Nodes {
		if err := s.prepareRabbitMQNode(e, RabbitMQNodeName(i), peers); err != nil {
			return err
		}
	}
	c.mapper = e.mapper()
	return c.mapper.start(dir, filepath.Join(dir, "epmd.log"))
}

func (s *Server) prepareRabbitMQNode(e erlang, name, moreConfig string) error {
	var amqp, management, distribution int
	if err := pickPorts(&amqp, &management, &distribution); err != nil {
		return err
	}
	s.Addr = loopback(amqp)
	s.Env = map[string]string{
		testbrokers.EnvRabbitMQ:           "amqp://guest:guest@" + s.Addr + "/",
		testbrokers.EnvRabbitMQManagement: "http://guest:guest@" + loopback(management),
	}
	for name, content := range map[string]string{
		"rabbitmq.conf":     fmt.Sprintf(rabbitMQConfig, amqp, management) + moreConfig,
		"enabled_plugins":   "[rabbitmq_management].\n",
		"rabbitmq-env.conf": "",
	} {
		if err := os.WriteFile(s.path(name), []byte(content), 0o600); err != nil {
			return err
		}
	}
	s.Processes = append(s.Processes, &Process{Lock: s.path("rabbitmq.lock"), Args: []string{e.script}, Env: []string{
		"PATH=" + filepath.Dir(e.epmd) + string(os.PathListSeparator) + os.Getenv("PATH"),
		"HOME=" + e.home,
		"ERL_AFLAGS=" + erlangFlags,
		"ERL_EPMD_ADDRESS=127.0.0.1",
		"ERL_EPMD_PORT=" + strconv.Itoa(e.mapperPort),
		"RABBITMQ_NODENAME=" + name,
		"RABBITMQ_DIST_PORT=" + strconv.Itoa(distribution),
		"RABBITMQ_CONF_ENV_FILE=" + s.path("rabbitmq-env.conf"),
		"RABBITMQ_CONFIG_FILE=" + s.path("rabbitmq.conf"),
		"RABBITMQ_CONFIG_FILES=" + s.path("conf.d"),
		"RABBITMQ_ADVANCED_CONFIG_FILE=" + s.path("advanced.config"),
		"RABBITMQ_ENABLED_PLUGINS_FILE=" + s.path("enabled_plugins"),
		"RABBITMQ_MNESIA_BASE=" + s.path("data"),
		"RABBITMQ_LOG_BASE=" + s.path("log"),
	}})
	return nil
}

// findRabbitMQ returns the paths of rabbitmq-server and of its Erlang's epmd.
func findRabbitMQ(ctx context.Context) (script, epmd string, err error) {
	source := os.Getenv(EnvRabbitMQSource)
	if source == "" {
		source = "conda"
		if _, err := exec.LookPath("micromamba"); err != nil {
			source = "system"
		}
	}
	switch source {
	case "conda":
		home, err := install(ctx, "rabbitmq-"+rabbitMQVersion, func(dir string) error {
			return runTool(ctx, "micromamba", "create", "--yes", "--quiet", "--prefix", dir,
				"--override-channels", "--channel", "conda-forge", "rabbitmq-server="+rabbitMQVersion)
		})
		return filepath.Join(home, "lib", "rabbitmq", "sbin", "rabbitmq-server"), filepath.Join(home, "bin", "epmd"), err
	case "system":
		script, err = exec.LookPath(filepath.Join(debianRabbitMQ, "rabbitmq-server"))
		if err != nil {
			script, err = exec.LookPath("rabbitmq-server")
		}
		if err == nil {
			epmd, err = exec.LookPath("epmd")
		}
		if err != nil {
			return "", "", fmt.Errorf("%w: install micromamba or the system's rabbitmq-server, or set %s", err, testbrokers.EnvRabbitMQ)
		}
		return script, epmd, nil
	default:
		return "", "", fmt.Errorf("%s is %q: set it to conda or system", EnvRabbitMQSource, source)
	}
}

// RabbitMQCtl runs rabbitmqctl against this node and returns what it printed.
func (s *Server) RabbitMQCtl(ctx context.Context, args ...string) (string, error) {
	if s.Kind != RabbitMQ {
		return "", fmt.Errorf("rabbitmqctl: this server is %s, not %s", s.Kind, RabbitMQ)
	}
	// Without the node's own epmd, rabbitmqctl would start one as a daemon.
	if !s.Running() {
		return "", fmt.Errorf("rabbitmqctl: the node in %s is stopped: Restart it first", s.Dir)
	}
	node := s.main()
	cmd := exec.CommandContext(ctx, filepath.Join(filepath.Dir(node.Args[0]), "rabbitmqctl"), args...)
	cmd.Dir = s.Dir
	cmd.Env = slices.Concat(os.Environ(), node.Env, []string{"LC_ALL=C.UTF-8"})
	out, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("rabbitmqctl %q: %w\n%s", args, err, lastLines(out))
	}
	return string(out), nil
}

func (s *Server) checkRabbitMQ(ctx context.Context) error {
	// The AMQP listener is the last thing that a node starts.
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", s.Addr)
	if err != nil {
		return err
	}
	_ = conn.Close()
	return checkHTTP(ctx, s.Env[testbrokers.EnvRabbitMQManagement]+"/api/overview")
}
