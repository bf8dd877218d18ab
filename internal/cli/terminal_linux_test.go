package cli_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/sys/unix"
)

// terminal STATUS KEYS mulligan ARGS... runs on a pseudo-terminal of 100
// columns, types KEYS and Enter, and leaves all that was shown in stdout.
func (s *scriptState) terminal(ts *testscript.TestScript, args []string) {
	keyboard, tty := openTerminal(ts.Check)
	defer keyboard.Close()

	var shown bytes.Buffer
	var eyes sync.WaitGroup
	eyes.Go(func() { _, _ = io.Copy(&shown, keyboard) }) // ends with EIO when tty is closed
	defer func() {
		_ = tty.Close()
		eyes.Wait()
		_, _ = ts.Stdout().Write(bytes.ReplaceAll(shown.Bytes(), []byte("\r\n"), []byte("\n")))
	}()
	_, err := fmt.Fprintln(keyboard, args[1])
	ts.Check(err)
	p := s.process(ts, args[3:])
	p.Stdin, p.Stdout, p.Stderr = tty, tty, tty
	run(context.Background(), ts, integer(ts, args[0]), p)
}

func openTerminal(check func(error)) (keyboard, tty *os.File) {
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	check(err)
	fd := int(keyboard.Fd())
	check(unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	check(unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: 40, Col: 100}))
	number, err := unix.IoctlGetInt(fd, unix.TIOCGPTN)
	check(err)
	tty, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	check(err)
	return keyboard, tty
}
