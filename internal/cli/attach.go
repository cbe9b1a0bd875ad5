package cli

import (
	"context"
	"log/slog"
	"net/netip"

	"github.com/talaria-mcp/talaria/internal/app"
	"github.com/talaria-mcp/talaria/internal/gateway/attach"
)

func (c *cli) attach(ctx context.Context, url string) error {
	address, err := attach.ParseURL(url)
	if err != nil {
		return exitError{err, exitUsage}
	}
	home, err := c.findHome()
	if err != nil {
		return err
	}
	cfg, err := c.load()
	if err != nil {
		c.say("warning: using the default limits: %v", err)
		if cfg, err = app.LoadDotenv(home, c.environ); err != nil {
			return err
		}
	}
	if ip, _ := netip.ParseAddr(address.Hostname()); address.Scheme == "http" && !ip.IsLoopback() && address.Hostname() != "localhost" {
		c.say("warning: %s is reached without TLS, so the token and all messages cross the network unencrypted", address.Host)
	}
	if isTerminal(c.stdin) {
		c.say("Waiting for an MCP client on stdin; Ctrl-C ends it. Your editor should run this command.")
	}
	options := app.Options{Environ: c.environ, Log: c.stderr, LogLevel: slog.LevelInfo}
	if c.verbose {
		options.LogLevel = slog.LevelDebug
	}
	return app.Attach(ctx, url, cfg, c.stdin, c.stdout, options)
}
