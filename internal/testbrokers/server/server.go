// Package server installs, starts and stops the brokers that tests run
// against, each on free loopback ports and with its data in one directory. It
// speaks no broker's protocol beyond a readiness check, and knows nothing of the
// product. It needs a Unix system.
package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

// Kind names a broker.
type Kind string

// The brokers that Start can start.
const (
	Kafka    Kind = "kafka"
	RabbitMQ Kind = "rabbitmq"
	Moto     Kind = "moto"
	Postgres Kind = "postgres"
)

const (
	recordFile   = "server.json"
	readyTimeout = 2 * time.Minute
)

// A Server is one broker. Its fields are recorded in its directory, so that
// another program can Load and Stop it. Its methods must not run concurrently.
type Server struct {
	Kind Kind
	Dir  string
	// Addr is the host and port that clients connect to.
	Addr string
	// Env holds the variables by which tests find the broker.
	Env map[string]string
	// Processes start in this order and are killed in reverse.
	Processes []*Process
}

// Start installs the broker if the cache lacks it, starts it with its data in
// dir, which should be empty, and waits until it answers. The broker outlives
// ctx and the calling program: the caller must Stop it.
func Start(ctx context.Context, kind Kind, dir string) (*Server, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	s := &Server{Kind: kind, Dir: dir}
	switch kind {
	case Kafka:
		err = prepareKafka(ctx, s)
	case RabbitMQ:
		err = s.prepareRabbitMQ(ctx)
	case Moto:
		err = s.prepareMoto(ctx)
	case Postgres:
		err = s.preparePostgres(ctx)
	default:
		err = fmt.Errorf("unknown broker: use %s, %s, %s or %s", Kafka, RabbitMQ, Moto, Postgres)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", kind, err)
	}
	if err := s.launch(ctx); err != nil {
		return nil, err
	}
	return s, nil
}

// Load returns the server that was started in dir, running or not. The error
// is fs.ErrNotExist if there was none.
func Load(dir string) (*Server, error) {
	path := filepath.Join(dir, recordFile)
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	s := new(Server)
	if err := json.Unmarshal(data, s); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return s, nil
}

// Running reports whether all of the broker's processes are alive.
func (s *Server) Running() bool {
	return !slices.ContainsFunc(s.Processes, func(p *Process) bool { return !p.alive() })
}

// Stop kills the broker as a crash would, and returns once it is gone. The data
// stays for Restart. Stopping a stopped broker does nothing.
func (s *Server) Stop() error {
	var errs []error
	for _, p := range slices.Backward(s.Processes) {
		errs = append(errs, p.kill())
	}
	return errors.Join(errs...)
}

// Shutdown stops the broker in good order, and returns once it is gone.
func (s *Server) Shutdown(ctx context.Context) error {
	if err := s.main().terminate(ctx); err != nil {
		return err
	}
	return s.Stop()
}

// Freeze halts the broker until Thaw. Its connections stay open and new ones are
// accepted, but nothing is answered.
func (s *Server) Freeze() error { return s.main().signal(syscall.SIGSTOP) }

// Thaw lets a frozen broker go on.
func (s *Server) Thaw() error { return s.main().signal(syscall.SIGCONT) }

func (s *Server) main() *Process { return s.Processes[len(s.Processes)-1] }

// Restart kills the broker if it is running, starts it on the same ports and
// data, and waits until it answers. moto keeps its queues in memory and comes
// back empty.
func (s *Server) Restart(ctx context.Context) error {
	if err := s.Stop(); err != nil {
		return err
	}
	return s.launch(ctx)
}

// Wait returns once the broker answers, or with the reason why it does not.
func (s *Server) Wait(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	for {
		if !s.Running() {
			return errors.New("it exited")
		}
		err := s.checkReady(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", ctx.Err(), err)
		case <-time.After(100 * time.Millisecond):
		}
	}
}

func (s *Server) checkReady(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	switch s.Kind {
	case Kafka:
		return s.checkKafka(ctx)
	case RabbitMQ:
		return s.checkRabbitMQ(ctx)
	case Postgres:
		return s.checkPostgres(ctx)
	default:
		return s.checkMoto(ctx)
	}
}

func (s *Server) launch(ctx context.Context) error {
	err := s.spawn()
	if err == nil {
		err = s.Wait(ctx)
	}
	if err != nil {
		err = fmt.Errorf("%s did not start: %w; its log ends:\n%s", s.Kind, err, tail(s.logPath()))
		return errors.Join(err, s.Stop())
	}
	return nil
}

func (s *Server) spawn() error {
	for _, p := range s.Processes {
		if err := p.start(s.Dir, s.logPath()); err != nil {
			return err
		}
		// Recording each pid at once lets a later run stop what an
		// interrupted one leaves behind.
		record, err := json.Marshal(s)
		if err != nil {
			return err
		}
		if err := os.WriteFile(s.path(recordFile), record, 0o600); err != nil {
			return err
		}
	}
	return nil
}

func (s *Server) path(name string) string { return filepath.Join(s.Dir, name) }

func (s *Server) logPath() string { return s.path("server.log") }
