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

// logins holds the OAuth sign-ins to servers that were started from the console, at most one for
// each server. Each does what talaria mcp login does, with the server's card on the page in place
// of a terminal. The zero value is ready to use.
type logins struct {
	running sync.WaitGroup // one goroutine for each sign-in

	mu       sync.Mutex // guards the fields below, and each login's loginStatus
	byServer map[string]*login
	closed   bool
}

// A login is one sign-in that is in progress or has failed.
type login struct {
	loginStatus
	answers chan string // the redirect URL that the admin pasted
	cancel  context.CancelFunc
}

// A loginStatus is what a server's card shows of a sign-in.
type loginStatus struct {
	Message      string // the latest progress message
	Address      string // the provider's sign-in page, once it is known
	AwaitsAnswer bool   // whether the admin may paste the redirect URL
	Failure      string // the error, if the sign-in has failed
}

// status returns a copy of the server's sign-in status, or nil unless a sign-in is in progress or
// has failed.
func (l *logins) status(server string) *loginStatus {
	l.mu.Lock()
	defer l.mu.Unlock()
	if current := l.byServer[server]; current != nil {
		return new(current.loginStatus)
	}
	return nil
}

// begin runs signIn in a goroutine, with a context that ends when lease does or when the sign-in is
// cancelled.
func (l *logins) begin(lease context.Context, server string, signIn func(context.Context, *oauth.Terminal) error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if before := l.byServer[server]; before != nil && before.Failure == "" {
		return errors.New("a sign-in to that server is under way; finish or cancel it first")
	}
	if l.closed {
		return errors.New("this Talaria is shutting down")
	}
	if l.byServer == nil {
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

// terminal returns an [oauth.Terminal] that writes to the login's status and reads its answers.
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

// answer passes a pasted line to the server's sign-in, and reports whether that was waiting for
// one.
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

// close cancels all sign-ins and waits for them to end.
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

// loginTo returns the function that signs in to server. It opens no browser, because the admin may
// be on another machine.
func (c *Console) loginTo(cfg *config.Config, server *config.Server) func(context.Context, *oauth.Terminal) error {
	return func(ctx context.Context, person *oauth.Terminal) error {
		return setup.Login(ctx, cfg, server, server.Connection.OAuth.Flow, c.Redactor, nil, person)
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
