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
	"syscall"

	"github.com/mulligan/mulligan/internal/testbrokers"
)

const postgresVersion = "18.6"

// Debian keeps the server's programs off the PATH.
const debianInitdb = "/usr/lib/postgresql/*/bin/initdb"

func (s *Server) preparePostgres(ctx context.Context) error {
	bin, err := findPostgres(ctx)
	if err != nil {
		return err
	}
	var port int
	if err := pickPorts(&port); err != nil {
		return err
	}
	// A superuser can run programs, so the machine's other users must not guess it.
	password := rand.Text()
	if err := os.WriteFile(s.path("password"), []byte(password), 0o600); err != nil {
		return err
	}
	initdb := notAsRoot(filepath.Join(bin, "initdb"), "--pgdata", s.path("data"), "--username", "mulligan",
		"--pwfile", s.path("password"), "--auth", "password", "--encoding", "UTF8", "--no-locale", "--no-sync")
	if err := runTool(ctx, initdb[0], initdb[1:]...); err != nil {
		return err
	}
	// ALTER SYSTEM can change a setting in this file, and not one on the command line.
	if err := os.WriteFile(filepath.Join(s.path("data"), "postgresql.auto.conf"), []byte("fsync = off\n"), 0o600); err != nil {
		return err
	}
	s.Addr = loopback(port)
	s.Env = map[string]string{testbrokers.EnvPostgres: "postgres://mulligan:" + password + "@" + s.Addr + "/postgres?sslmode=disable"}
	s.Processes = []*Process{{
		Lock: s.path("postgres.lock"),
		// It stops at once, as in a crash, but gives back its shared memory.
		Signal: syscall.SIGQUIT,
		Args: notAsRoot(filepath.Join(bin, "postgres"), "-D", s.path("data"), "-h", "127.0.0.1", "-p", strconv.Itoa(port),
			"--unix_socket_directories=", "--max_connections=300"),
	}}
	return nil
}

// findPostgres returns the directory of PostgreSQL's programs.
func findPostgres(ctx context.Context) (string, error) {
	if _, err := exec.LookPath("micromamba"); err == nil {
		home, err := install(ctx, "postgresql-"+postgresVersion, func(dir string) error {
			return runTool(ctx, "micromamba", "create", "--yes", "--quiet", "--prefix", dir,
				"--override-channels", "--channel", "conda-forge", "postgresql="+postgresVersion)
		})
		return filepath.Join(home, "bin"), err
	}
	if found, _ := filepath.Glob(debianInitdb); len(found) > 0 {
		return filepath.Dir(slices.Max(found)), nil
	}
	initdb, err := exec.LookPath("initdb")
	if err != nil {
		return "", fmt.Errorf("%w: install micromamba or the system's PostgreSQL, or set %s", err, testbrokers.EnvPostgres)
	}
	return filepath.Dir(initdb), nil
}

// notAsRoot has a command run as nobody in place of root, whom PostgreSQL
// refuses. It keeps root's access to files, since both the programs and the data
// are in directories that only root may enter.
func notAsRoot(command ...string) []string {
	if os.Geteuid() != 0 {
		return command
	}
	return append([]string{
		"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups",
		"--securebits=+no_setuid_fixup", "--inh-caps=+dac_override", "--ambient-caps=+dac_override",
	}, command...)
}

func (s *Server) checkPostgres(ctx context.Context) error {
	host, port, err := net.SplitHostPort(s.Addr)
	if err != nil {
		return err
	}
	args := s.Processes[0].Args
	bin := filepath.Dir(args[slices.Index(args, "-D")-1])
	return runTool(ctx, filepath.Join(bin, "pg_isready"), "--host", host, "--port", port, "--username", "mulligan", "--dbname", "postgres")
}
