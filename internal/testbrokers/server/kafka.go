package server

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/mulligan/mulligan/internal/testbrokers"
)

const kafkaVersion = "4.4.0"

// Kafka's artifact brings no logger, and without one a failed start is silent.
const kafkaPOM = `<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>mulligan</groupId>
  <artifactId>test-kafka</artifactId>
  <version>1</version>
  <packaging>pom</packaging>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId>
      <artifactId>kafka_2.13</artifactId>
      <version>` + kafkaVersion + `</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId>
      <artifactId>slf4j-simple</artifactId>
      <version>1.7.36</version>
    </dependency>
  </dependencies>
</project>
`

const kafkaProperties = `process.roles=broker,controller
node.id=%[1]d
listeners=PLAINTEXT://%[2]s,CONTROLLER://%[3]s
advertised.listeners=PLAINTEXT://%[2]s
controller.listener.names=CONTROLLER
controller.quorum.voters=%[4]s
log.dirs=%[5]s

auto.create.topics.enable=false
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000

offsets.topic.num.partitions=4
offsets.topic.replication.factor=%[6]d
transaction.state.log.num.partitions=2
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
share.coordinator.state.topic.replication.factor=1
share.coordinator.state.topic.min.isr=1

# Each partition maps two indexes of this size, and tests make thousands.
log.index.size.max.bytes=65536
log.cleaner.dedupe.buffer.size=16777216
log.segment.delete.delay.ms=1000
`

// clusterProperties are those that production clusters commonly have.
const clusterProperties = `
default.replication.factor=3
min.insync.replicas=2
`

// KafkaClasspath installs Kafka if the cache lacks it. The Java client is among its jars.
func KafkaClasspath(ctx context.Context) (string, error) {
	home, err := install(ctx, "kafka-"+kafkaVersion, func(dir string) error {
		if err := os.Mkdir(dir, 0o750); err != nil {
			return err
		}
		pom := filepath.Join(dir, "pom.xml")
		if err := os.WriteFile(pom, []byte(kafkaPOM), 0o600); err != nil {
			return err
		}
		return runTool(ctx, "mvn", "--batch-mode", "--quiet", "--file", pom,
			"org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies",
			"-DincludeScope=runtime", "-DoutputDirectory="+filepath.Join(dir, "libs"))
	})
	return filepath.Join(home, "libs", "*"), err
}

// prepareKafka makes one cluster of the nodes, each both a broker and a controller.
// Their ids count from 1.
func prepareKafka(ctx context.Context, nodes ...*Server) error {
	classpath, err := KafkaClasspath(ctx)
	if err != nil {
		return err
	}
	controllers, voters := make([]string, len(nodes)), make([]string, len(nodes))
	for i, s := range nodes {
		var client, controller int
		if err := pickPorts(&client, &controller); err != nil {
			return err
		}
		s.Addr, controllers[i] = loopback(client), loopback(controller)
		s.Env = map[string]string{testbrokers.EnvKafka: "kafka://" + s.Addr}
		voters[i] = fmt.Sprintf("%d@%s", i+1, controllers[i])
	}

	// A node that is killed this often never repays the optimising compiler.
	tuning, extra := []string{"-Xms64m", "-Xmx384m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"}, clusterProperties
	if len(nodes) == 1 {
		tuning, extra = []string{"-Xms256m", "-Xmx1g", "-XX:+UseParallelGC"}, ""
	}
	var formats errgroup.Group
	for i, s := range nodes {
		config := s.path("server.properties")
		properties := fmt.Sprintf(kafkaProperties, i+1, s.Addr, controllers[i], strings.Join(voters, ","), s.path("data"), len(nodes)) + extra
		if err := os.WriteFile(config, []byte(properties), 0o600); err != nil {
			return errors.Join(err, formats.Wait())
		}
		s.Processes = []*Process{{
			Lock: s.path("kafka.lock"),
			Args: slices.Concat([]string{"java"}, tuning, []string{
				"-Djava.net.preferIPv4Stack=true",
				"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-Dorg.slf4j.simpleLogger.showDateTime=true",
				"-cp", classpath, "kafka.Kafka", config,
			}),
		}}
		formats.Go(func() error {
			return runTool(ctx, "java", "-XX:TieredStopAtLevel=1", "-cp", classpath,
				"kafka.tools.StorageTool", "format", "--config", config, "--cluster-id", "bXVsbGlnYW4tdGVzdGluZw")
		})
	}
	return formats.Wait()
}

// checkKafka asks for the cluster's metadata. An open port proves too little:
// a broker lists itself only once the controller has let it in.
func (s *Server) checkKafka(ctx context.Context) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", s.Addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	request := []byte{
		0, 0, 0, 14, // length
		0, 3, 0, 1, // Metadata, version 1
		0, 0, 0, 1, // correlation id
		0, 0, // empty client id
		0, 0, 0, 0, // no topics
	}
	if _, err := conn.Write(request); err != nil {
		return err
	}
	var reply [12]byte // length, correlation id, number of brokers
	if _, err := io.ReadFull(conn, reply[:]); err != nil {
		return err
	}
	if binary.BigEndian.Uint32(reply[8:]) == 0 {
		return errors.New("the cluster lists no broker")
	}
	return nil
}
