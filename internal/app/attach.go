package app

import (
	"context"
	"io"
	"log/slog"
	"os"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/gateway"
	"github.com/talaria-mcp/talaria/internal/gateway/attach"
	"github.com/talaria-mcp/talaria/internal/gateway/auth"
	"github.com/talaria-mcp/talaria/internal/redact"
)

// Attach relays a client on in and out to the gateway at url, until its input
// ends or ctx does. It starts no servers, and of options it uses the environment and the log.
func Attach(ctx context.Context, url string, cfg *config.Config, in io.Reader, out io.Writer, options Options) error {
	redactor, log := redact.New(cfg.Secrets), newLogWriter(options.Log, options.logHandler)
	defer log.close()
	return attach.Serve(ctx, in, out, attach.Options{
		URL: url, Limits: cfg.Limits, Capabilities: gateway.Capabilities,
		Logger: slog.New(redactor.Handler(options.logHandler(log))),
		Token: func() string {
			now, err := LoadDotenv(cfg.Home, options.Environ)
			if err != nil {
				now = cfg
			}
			redactor.Add(auth.OwnerToken(now))
			return auth.OwnerToken(now)
		},
	})
}

// LoadDotenv reads .env alone, for what must work while config.yaml is broken.
func LoadDotenv(home config.Home, environ []string) (*config.Config, error) {
	return config.Load(home, os.DevNull, environ)
}
