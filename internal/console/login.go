package console

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/setup"
	"github.com/talaria-mcp/talaria/internal/upstream/oauth"
)

// logins are runs of talaria mcp login, with a server's card for their terminal.
type logins struct {
	running sync.WaitGroup

	mu       sync.Mutex // guards what follows, and each login's page
	byServer map[string]*login
	closed   bool
}

type login struct {
	loginStatus
	answers chan string
	cancel  context.CancelFunc
}

type loginStatus struct {
	Message      string // last
	Address      string
	AwaitsAnswer bool
	Failure      string // why it is over
}

// status is nil unless a sign-in is under way, or has failed.
func (l *logins) status(server string) *loginStatus {
	l.mu.Lock()
	defer l.mu.Unlock()
	if current := l.byServer[server]; current != nil {
		return new(current.loginStatus)
	}
	return nil
}

// begin runs signIn until it returns, or lease ends, or it is cancelled.
func (l *logins) begin(lease context.Context, server string, signIn func(context.Context, *oauth.Terminal) error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if before := l.byServer[server]; before != nil && before.Failure == "" {
		return errors.New("a sign-in to that server is under way; finish or cancel it first")
	} else if l.closed {
		return errors.New("this Talaria is shutting down")
	} else if l.byServer == nil {
		l.byServer = map[string]*login{}
	}
	ctx, cancel := context.WithCancel(lease)
	current := &login{loginStatus{Message: "Asking the provider…"}, make(chan string, 1), cancel}
	l.byServer[server] = current
	l.running.Go(func() {
		defer cancel()
		err := signIn(ctx, l.terminal(current))
		l.mu.Lock()
		defer l.mu.Unlock()
		if err != nil {
			current.loginStatus = loginStatus{Failure: err.Error()}
		} else if l.byServer[server] == current {
			delete(l.byServer, server)
		}
	})
	return nil
}

func (l *logins) terminal(current *login) *oauth.Terminal {
	update := func(change func()) {
		l.mu.Lock()
		defer l.mu.Unlock()
		change()
	}
	return &oauth.Terminal{
		Printf:  func(format string, args ...any) { update(func() { current.Message = fmt.Sprintf(format, args...) }) },
		ShowURL: func(address string) { update(func() { current.Address = address }) },
		Ask: func(ctx context.Context, _ string) (string, error) {
			update(func() { current.AwaitsAnswer = true })
			select {
			case line := <-current.answers:
				return line, nil
			case <-ctx.Done():
				return "", ctx.Err()
			}
		},
	}
}

func (l *logins) answer(server, line string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	current := l.byServer[server]
	if current == nil || !current.AwaitsAnswer || len(current.answers) > 0 {
		return false
	}
	current.answers <- line
	return true
}

func (l *logins) cancel(server string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if current := l.byServer[server]; current != nil {
		current.cancel()
		delete(l.byServer, server)
	}
}

func (l *logins) close() {
	l.mu.Lock()
	l.closed = true
	for _, current := range l.byServer {
		current.cancel()
	}
	l.mu.Unlock()
	l.running.Wait()
}

func (c *Console) beginLogin(req adminRequest) (string, error) {
	server, err := c.serverOf(req)
	if err != nil {
		return "", err
	} else if server.Off != nil || !server.Connection.OAuth.On {
		return "", fmt.Errorf("server %q is off, or does not sign in with OAuth", server.Name)
	}
	return fmt.Sprintf("Signing in to %s.", server.Name), c.logins.begin(req.session.caller.Lease, server.Name, c.loginTo(c.Hub.Config(), server))
}

// loginTo opens no browser: the admin's may be on another machine.
func (c *Console) loginTo(cfg *config.Config, server *config.Server) func(context.Context, *oauth.Terminal) error {
	return func(ctx context.Context, person *oauth.Terminal) error {
		session := setup.SignIn(cfg, server, c.Redactor, nil)
		defer session.Close()
		return session.Login(ctx, server.Connection.OAuth.Flow, person)
	}
}

func (c *Console) answerLogin(req adminRequest) (string, error) {
	if !c.logins.answer(req.FormValue("server"), strings.TrimSpace(req.PostFormValue("answer"))) {
		return "", errors.New("no sign-in is waiting for an address; begin again")
	}
	return "Checking that address.", nil
}

func (c *Console) cancelLogin(req adminRequest) (string, error) {
	c.logins.cancel(req.FormValue("server"))
	return "The sign-in is closed.", nil
}
