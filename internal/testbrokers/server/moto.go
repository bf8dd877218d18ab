package server

import (
	"context"
	_ "embed"
	"os"
	"path/filepath"
	"strconv"

	"github.com/mulligan/mulligan/internal/testbrokers"
)

const (
	// motoLauncher reaches into moto's model, so check it when the version changes.
	motoVersion   = "5.2.5"
	geventVersion = "26.9.0"
)

//go:embed serve_moto.py
var motoLauncher []byte

func (s *Server) prepareMoto(ctx context.Context) error {
	home, err := install(ctx, "moto-"+motoVersion+"-gevent-"+geventVersion, func(dir string) error {
		if err := runTool(ctx, "python3", "-m", "venv", dir); err != nil {
			return err
		}
		// moto's "server" extra would bring the dependencies of every service.
		return runTool(ctx, filepath.Join(dir, "bin", "python"), "-m", "pip", "install", "--quiet",
			"moto[sqs,sns,cloudwatch]=="+motoVersion, "flask==3.1.3", "flask-cors==6.0.5", "gevent=="+geventVersion)
	})
	if err != nil {
		return err
	}
	var port int
	if err := pickPorts(&port); err != nil {
		return err
	}
	s.Addr = loopback(port)
	s.Env = map[string]string{testbrokers.EnvAWS: "http://" + s.Addr}

	launcher := s.path("serve_moto.py")
	p := &Process{
		Lock: s.path("moto.lock"),
		Args: []string{filepath.Join(home, "bin", "python"), "-u", launcher, strconv.Itoa(port)},
		Env:  []string{"MOTO_PORT=" + strconv.Itoa(port)},
	}
	for name, value := range testbrokers.AWSEnv() {
		p.Env = append(p.Env, name+"="+value)
	}
	s.Processes = []*Process{p}
	return os.WriteFile(launcher, motoLauncher, 0o600)
}

func (s *Server) checkMoto(ctx context.Context) error {
	return checkHTTP(ctx, s.Env[testbrokers.EnvAWS]+"/moto-api/")
}
