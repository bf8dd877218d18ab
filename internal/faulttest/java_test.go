package faulttest

import (
	"bufio"
	_ "embed"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/internal/testbrokers/server"
)

//go:embed testdata/StockClient.java
var stockClientSource []byte

// A javaClient is a process with Kafka's own producer and consumer, and a ledger of its own.
type javaClient struct {
	run *run
	// settings are the consumer's defaults that bear on recovery.
	settings string
	dir      string
	ledger   *ledger
	entries  entryFile
	input    io.Writer
	gone     chan struct{}
}

// startJava returns once the client takes messages. In its ledger, its consumer has the name of byKey.
func (r *run) startJava(seeds []string, topic, group string) *javaClient {
	j := &javaClient{run: r, dir: filepath.Join(r.service.Dir, "java"), ledger: newLedger(), gone: make(chan struct{})}
	require.NoError(r, os.Mkdir(j.dir, 0o700))
	source := filepath.Join(j.dir, "StockClient.java")
	require.NoError(r, os.WriteFile(source, stockClientSource, 0o600))
	classpath, err := server.KafkaClasspath(r.ctx)
	require.NoError(r, err)
	j.entries, err = openEntryFile(j.dir, "test")
	require.NoError(r, err)
	r.Cleanup(func() { require.NoError(r, j.entries.Close()) })

	cmd := exec.CommandContext(r.ctx, "java", "-Xmx128m", "-XX:+UseSerialGC", "-Djava.net.preferIPv4Stack=true",
		"-Dorg.slf4j.simpleLogger.showDateTime=true", "-Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS", "-cp", classpath,
		source, strings.Join(seeds, ","), topic, group, byKey.consumer, filepath.Join(j.dir, "client"+entryFileSuffix))
	cmd.Stderr = r.createLog("java")
	j.input, err = cmd.StdinPipe()
	require.NoError(r, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(r, err)
	require.NoError(r, cmd.Start())
	line, err := bufio.NewReader(stdout).ReadString('\n')
	go func() {
		defer close(j.gone)
		_ = cmd.Wait() // it is killed when the test ends
	}()
	r.Cleanup(func() { <-j.gone })
	require.NoError(r, err, "the Java client did not start: see java.log")
	j.settings = strings.TrimSpace(line)
	return j
}

// publish does not wait for the outcome.
func (j *javaClient) publish(id int, key string) {
	j.entries.note(entry{event: offered, id: id, key: key, behaviour: healthy})
	_, _ = fmt.Fprintln(j.input, id, key) // readLedger finds a process that has ended
}

func (j *javaClient) readLedger() {
	select {
	case <-j.gone:
		j.run.Fatal("the Java client ended by itself: see java.log")
	default:
	}
	require.NoError(j.run, j.ledger.readFiles(j.dir))
}
