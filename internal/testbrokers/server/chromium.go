package server

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"sync"
)

// EnvChromium names the variable that says which browser the tests drive.
const EnvChromium = "MULLIGAN_TEST_CHROMIUM"

// installingChromium keeps parallel tests apart: apt does not wait for the lock on its lists.
var installingChromium sync.Mutex

// Chromium returns the path of the browser. If there is none it installs Debian's
// package, as root or through a sudo that asks for no password.
func Chromium(ctx context.Context) (string, error) {
	if chosen := os.Getenv(EnvChromium); chosen != "" {
		path, err := exec.LookPath(chosen)
		if err != nil {
			return "", fmt.Errorf("%s: %w", EnvChromium, err)
		}
		return path, nil
	}
	installingChromium.Lock()
	defer installingChromium.Unlock()
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	fmt.Fprintln(os.Stderr, "installing chromium")
	for _, args := range [][]string{{"update"}, {"install", "--yes", "--no-install-recommends", "chromium", "fonts-liberation"}} {
		command := append([]string{"env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-o", "DPkg::Lock::Timeout=300"}, args...)
		if os.Geteuid() != 0 {
			command = append([]string{"sudo", "--non-interactive"}, command...)
		}
		if err := runTool(ctx, command[0], command[1:]...); err != nil {
			return "", fmt.Errorf("install chromium (or put it on PATH, or name it in %s): %w", EnvChromium, err)
		}
	}
	return exec.LookPath("chromium")
}
