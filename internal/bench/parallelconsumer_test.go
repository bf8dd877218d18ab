package bench_test

import (
	"cmp"
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/internal/parallelconsumer"
)

const parallelConsumer = "Parallel Consumer"

var (
	peerBuffer = flag.Int("peer-buffer", 0, "Parallel Consumer's messageBufferSize, in place of the one chosen for the work")
	peerPoll   = flag.Int("peer-poll", 0, "Parallel Consumer's max.poll.records, in place of the one chosen for the work")
	peerWarmUp = flag.Duration("peer-warm-up", 6*time.Second, "for how long Parallel Consumer repeats a comparison's work, after a first pass, before it is timed")
)

// javaPeer is Parallel Consumer in one JVM, which starts and warms up at its
// first trial and serves all the rounds of a comparison.
type javaPeer struct {
	process *os.Process
	trials  *json.Encoder
	reports *json.Decoder
}

func (p *javaPeer) run(b *testing.B, tr trial) report {
	if p.process == nil {
		p.start(b, tr.Work)
		p.warmUp(b, tr)
	}
	r := p.ask(b, tr)
	tr.account(b, r)
	return r
}

// peerSettings returns a fixed buffer, because the default starts at 128 messages and grows by
// only 64 every two seconds. A no-op is faster with a large one, and a handler that sleeps is not.
func peerSettings(w work) (buffer, poll int) {
	buffer, poll = 10_000, 5000
	if w.Sleep > 0 {
		buffer, poll = 1000, 500
	}
	return cmp.Or(*peerBuffer, buffer), cmp.Or(*peerPoll, poll)
}

// start gives the JVM a heap for speed, so its memory says nothing of what it needs, and is not reported.
func (p *javaPeer) start(b *testing.B, w work) {
	jar, err := parallelconsumer.Jar(b.Context())
	require.NoError(b, err)
	buffer, poll := peerSettings(w)
	java := exec.CommandContext(b.Context(), "java", "-XX:+UseParallelGC", "-Xms2g", "-Xmx2g", "-jar", jar, strconv.Itoa(buffer), strconv.Itoa(poll))
	java.Stderr = os.Stderr
	stdin, err := java.StdinPipe()
	require.NoError(b, err)
	stdout, err := java.StdoutPipe()
	require.NoError(b, err)
	require.NoError(b, java.Start())
	b.Cleanup(func() { _ = java.Wait() }) // the end of b's context has killed it
	p.process, p.trials, p.reports = java.Process, json.NewEncoder(stdin), json.NewDecoder(stdout)
}

// warmUp does the trial's work in consumer groups of its own. The first pass is
// not counted towards the time, because a cold JVM could use it all up.
func (p *javaPeer) warmUp(b *testing.B, tr trial) {
	pass := func() float64 {
		tr.Queue.Consumer = newName()
		return p.ask(b, tr).Rate
	}
	rates := []float64{pass()}
	for began := time.Now(); time.Since(began) < *peerWarmUp; {
		rates = append(rates, pass())
	}
	b.Logf("%s, messages a second while warming up: %.0f", parallelConsumer, rates)
}

func (p *javaPeer) ask(b *testing.B, tr trial) (r report) {
	limit := time.AfterFunc(trialLimit, func() { _ = p.process.Kill() })
	defer limit.Stop()
	require.NoError(b, p.trials.Encode(tr))
	require.NoError(b, p.reports.Decode(&r), "%s ended without a report", parallelConsumer)
	return r
}
