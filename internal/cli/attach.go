package cli

import (
	"context"
	"log/slog"
	"net/netip"

	"github.com/talaria-mcp/talaria/internal/app"
	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/gateway/attach"
)

// attach implements serve --attach: it relays stdio to the gateway at url. It needs only the
// token and the limits from the user's files, so a broken config.yaml is just a warning.
func (c *cli) attach(ctx context.Context, url string) error {
	address, err := attach.ParseURL(url)
	if err != nil {
		return exitError{err, exitUsage}
	}
	home, err := c.findHome()
	if err != nil {
		return err
	}
	cfg, err := c.loadConfig()
	if err != nil {
		c.eprintf("warning: using the default limits: %v", err)
		cfg, err = config.LoadDotenv(home, c.environ)
		if err != nil {
			return err
		}
	}
	ip, _ := netip.ParseAddr(address.Hostname()) // A host name gives the zero address.
	isLocal := ip.IsLoopback() || address.Hostname() == "localhost"
	if address.Scheme == "http" && !isLocal {
		c.eprintf("warning: %s is reached without TLS, so the token and all messages cross the network unencrypted", address.Host)
	}
	if isTerminal(c.stdin) {
		c.eprintf("Waiting for an MCP client on stdin; Ctrl-C ends it. Your editor should run this command.")
	}
	options := app.Options{Environ: c.environ, Log: c.stderr, LogLevel: slog.LevelInfo}
	if c.verbose {
		options.LogLevel = slog.LevelDebug
	}
	return app.Attach(ctx, url, cfg, c.stdin, c.stdout, options)
}
