package app

import (
	"context"
	"io"
	"log/slog"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/gateway"
	"github.com/talaria-mcp/talaria/internal/gateway/attach"
	"github.com/talaria-mcp/talaria/internal/gateway/auth"
	"github.com/talaria-mcp/talaria/internal/redact"
)

// Attach relays the client on in and out to the gateway at url, until its input ends or ctx is
// done. It starts no servers, and uses only the environment and the log settings of options.
func Attach(ctx context.Context, url string, cfg *config.Config, in io.Reader, out io.Writer, options Options) error {
	redactor := redact.New(cfg.Secrets)
	log := newLogWriter(options.Log, options.logHandler)
	defer log.close()
	logger := slog.New(redactor.Handler(options.logHandler(log)))
	warnIfTokenIsIgnored(cfg, logger)
	return attach.Serve(ctx, in, out, attach.Options{
		URL: url, Limits: cfg.Limits, Capabilities: gateway.Capabilities, Logger: logger,
		// .env is read each time, so that a new token needs no restart.
		Token: func() string {
			now, err := config.LoadDotenv(cfg.Home, options.Environ)
			if err != nil {
				now = cfg
			}
			redactor.Add(auth.OwnerToken(now))
			return auth.OwnerToken(now)
		},
	})
}
