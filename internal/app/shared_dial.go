package app

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/control"
	"github.com/talaria-mcp/talaria/internal/gateway/attach"
	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/upstream/proc"
)

// GatewayCommand is the hidden command that runs [ServeShared]. With the flag --detach it runs
// [DetachGateway] instead. A running client may start a later release with these, so they must not change.
const GatewayCommand = "background-gateway"

// startTimeout limits the time to start a gateway, including the wait for another client that does so.
const startTimeout = 15 * time.Second

// A gatewayDialer connects one client to the background gateway of its config. It is not safe for
// concurrent use.
type gatewayDialer struct {
	cfg     *config.Config
	hello   hello
	address control.SharedAddress
	program string // this program's path when it started, at which an upgrade may have put another
}

func newGatewayDialer(cfg *config.Config, environ []string, view ViewSettings) *gatewayDialer {
	return &gatewayDialer{
		cfg: cfg, address: sharedAddress(cfg), program: programPath(),
		hello: hello{
			Environ: environ, Folder: cfg.Folder, ManagedDir: cfg.Home.ManagedDir,
			ParentPID: os.Getppid(), Parent: ParentCaller().Process, View: view,
		},
	}
}

// programPath returns the path by which this program was started. That may be a symbolic link, which a
// package manager points at the new version while it removes the old one.
func programPath() string {
	resolved, _ := os.Executable() // If it is unknown, starting a gateway fails with a clear error.
	named, err := exec.LookPath(os.Args[0])
	if err == nil {
		named, err = filepath.Abs(named)
	}
	namedInfo, _ := os.Stat(named) // os.SameFile accepts nil.
	resolvedInfo, _ := os.Stat(resolved)
	if err != nil || !os.SameFile(namedInfo, resolvedInfo) {
		return resolved
	}
	return named
}

// dial returns a connection on which the gateway has welcomed the client. If start is set, it starts a
// gateway if none runs.
func (d *gatewayDialer) dial(ctx context.Context, start bool) (*net.UnixConn, welcome, error) {
	for attempt := 1; ; attempt++ {
		conn, err := d.address.Dial()
		if err != nil && start {
			conn, err = d.startAndDial(ctx)
		}
		if err != nil {
			return nil, welcome{}, err
		}
		w, err := greet(conn, d.hello)
		if err == nil {
			return conn, w, nil
		}
		_ = conn.Close()
		// A gateway that closes the connection without a word was just ending, so the next may do.
		_, refused := errors.AsType[refusedError](err)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			return nil, w, errors.New("it is running but does not answer; it may be suspended or stuck")
		} else if refused || attempt == 3 {
			return nil, w, err
		}
	}
}

// A startReport is the one line that a starting gateway prints.
type startReport struct {
	Address control.SharedAddress `json:"address,omitempty"`
	Error   string                `json:"error,omitempty"`
}

// startAndDial starts a gateway, unless another client has meanwhile, and connects to it.
func (d *gatewayDialer) startAndDial(ctx context.Context) (*net.UnixConn, error) {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	unlock, err := d.address.LockStart(ctx)
	if err != nil {
		return nil, err
	}
	defer unlock()
	if conn, err := d.address.Dial(); err == nil {
		return conn, nil
	}
	cmd := exec.CommandContext(ctx, d.program, GatewayCommand, "--detach", "--home", d.cfg.Home.Dir, "--config", d.cfg.Path)
	cmd.Dir = d.cfg.Home.Dir
	// Each client says these for itself.
	cmd.Env = slices.DeleteFunc(slices.Clone(d.hello.Environ), func(entry string) bool {
		return strings.HasPrefix(entry, parentsEnvPrefix) || strings.HasPrefix(entry, "HERMES_SAFE_MODE=")
	})
	proc.Detach(cmd)
	printed, err := cmd.Output()
	var report startReport
	if err == nil {
		err = json.Unmarshal(printed, &report)
	}
	if err != nil {
		return nil, fmt.Errorf("%s did not start: %w", d.program, err)
	} else if report.Error != "" {
		return nil, errors.New(report.Error)
	}
	d.address = report.Address // It differs if the program has been upgraded.
	return d.address.Dial()
}

// DetachGateway starts the gateway as a child, copies its report to out, and returns. The gateway is then
// no descendant of the client that needed it, so an editor that kills all of those leaves it running.
func DetachGateway(args []string, out io.Writer) error {
	cmd := exec.Command(programPath(), args...)
	cmd.Env = os.Environ()
	proc.Detach(cmd)
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	report, err := bufio.NewReader(stdout).ReadBytes('\n')
	if err == nil {
		_, err = out.Write(report)
	}
	return err
}

// Share relays the client on in and out to the background gateway of cfg, and starts that if none runs.
// If it can't be had, Share says so in the log and serves the client alone. It uses only the environment
// and the log settings of options, and returns when the client's input ends or ctx is done.
func Share(ctx context.Context, cfg *config.Config, view ViewSettings, in io.Reader, out io.Writer, options Options) error {
	log := newLogWriter(options.Log, options.logHandler)
	defer log.close()
	logger := slog.New(redact.New(cfg.Secrets).Handler(options.logHandler(log)))
	dialer := newGatewayDialer(cfg, options.Environ, view)
	var alone sync.WaitGroup
	defer alone.Wait()
	return attach.ServeSocket(ctx, in, out, attach.SocketOptions{
		Limits: cfg.Limits, Logger: logger,
		Dial: func(ctx context.Context, start bool) (attach.Conn, error) {
			conn, _, err := dialer.dial(ctx, start)
			if err == nil {
				return conn, nil
			} else if !start || ctx.Err() != nil {
				return nil, err
			}
			logger.Warn("serving alone, because the shared gateway can't be used", "reason", err)
			return serveAlone(&alone, cfg, view, options)
		},
	})
}

// serveAlone runs the servers in this process, as talaria serve does, until the connection is closed.
func serveAlone(running *sync.WaitGroup, cfg *config.Config, view ViewSettings, base Options) (attach.Conn, error) {
	cfg, err := config.LoadFor(cfg.Folder, cfg.Home, cfg.Path, base.Environ)
	if err != nil {
		return nil, err
	}
	options, resolved, err := view.optionsFor(cfg, base.Environ)
	if err != nil {
		return nil, err
	}
	options.Log, options.LogLevel, options.LogJSON = base.Log, base.LogLevel, base.LogJSON
	fromGateway, gatewayOut := io.Pipe()
	gatewayIn, toGateway := io.Pipe()
	running.Go(func() {
		a := Open(cfg, options)
		defer a.Close()
		gatewayOut.CloseWithError(a.ServeStdio(context.Background(), gatewayIn, gatewayOut, resolved))
	})
	return pipeConn{fromGateway, toGateway}, nil
}

// A pipeConn is an [attach.Conn] to a gateway in this process.
type pipeConn struct {
	*io.PipeReader
	*io.PipeWriter
}

func (p pipeConn) CloseWrite() error { return p.PipeWriter.Close() }
func (p pipeConn) Close() error      { return errors.Join(p.PipeWriter.Close(), p.PipeReader.Close()) }

// ConsoleLink returns a link that signs a browser in to the console of the background gateway, once. It
// starts that gateway if none runs.
func ConsoleLink(ctx context.Context, cfg *config.Config, environ []string) (string, error) {
	dialer := newGatewayDialer(cfg, environ, ViewSettings{})
	dialer.hello.Console = true
	conn, w, err := dialer.dial(ctx, true)
	if err != nil {
		return "", fmt.Errorf("the background gateway can't be used: %w", err)
	}
	return w.Link, conn.Close()
}
