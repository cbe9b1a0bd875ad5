package matrix

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/talaria-mcp/talaria/internal/messaging/platform"
	"github.com/talaria-mcp/talaria/internal/safefile"
)

// maxSignInWait is the longest rate limit on signing in that is treated as an ordinary one.
const maxSignInWait = 30 * time.Second

// passwordSession returns the session that the processes of a home share, and signs in with the
// password only if there is none or its token equals expired. Homeservers limit sign-ins strictly,
// and each one adds a device to the account.
func (c *client) passwordSession(ctx context.Context, expired string) (session, error) {
	if c.settings.StateDir == "" {
		return c.logIn(ctx)
	}
	// The file's name depends on the homeserver and the user, so a token never goes to another
	// server.
	account := sha256.Sum256([]byte(c.Account()))
	file := filepath.Join(c.settings.StateDir, fmt.Sprintf("matrix-%x.json", account[:16]))
	unlock, err := lockSessionFile(ctx, file)
	if err != nil {
		if ctx.Err() != nil {
			return session{}, err
		}
		c.warnNotKept(err)
		return c.logIn(ctx)
	}
	defer unlock()

	var s session
	stored, _ := os.ReadFile(file) // a missing or damaged file is replaced below
	if json.Unmarshal(stored, &s) == nil && s.Token != "" && s.User != "" && s.Token != expired {
		return s, nil
	}
	s, err = c.logIn(ctx)
	if err != nil {
		return session{}, err
	}
	stored, _ = json.Marshal(s) // encoding this type can't fail
	if err := safefile.Write(file, stored, 0o600); err != nil {
		c.warnNotKept(err)
	}
	return s, nil
}

// lockSessionFile makes processes that start together take turns, so that only the first signs in.
func lockSessionFile(ctx context.Context, file string) (unlock func(), err error) {
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return nil, err
	}
	return safefile.Lock(ctx, file+".lock")
}

func (c *client) warnNotKept(err error) {
	c.settings.Log().Warn("the access token can't be kept, so the next process will sign in again", "error", err)
}

// logIn signs in with the password. It sends no device id, because signing in with the device of
// Hermes or of another home would sign that one out.
func (c *client) logIn(ctx context.Context) (session, error) {
	s, err := c.requestSession(ctx, "", platform.Request{Method: http.MethodPost, Path: "/login", Body: map[string]any{
		"type":                        "m.login.password",
		"identifier":                  map[string]string{"type": "m.id.user", "user": c.settings.Getenv(userVariable)},
		"password":                    c.settings.Getenv(passwordVariable),
		"initial_device_display_name": "Talaria",
	}})
	if fault, wait := platform.FaultOf(err); fault == platform.RateLimited && wait > maxSignInWait {
		return session{}, &platform.Error{Fault: platform.Refused, RetryAfter: wait, Err: fmt.Errorf(
			"the homeserver limits sign-ins by password; try again in %v, or set %s", wait.Round(time.Second), c.settings.FullName(tokenVariable))}
	}
	return s, err
}
