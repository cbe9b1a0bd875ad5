// Package console shows a running gateway in a browser. It is a page over what
// the commands do, and its routes are not an API.
package console

import (
	"context"
	"html/template"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/talaria-mcp/talaria/internal/gateway/auth"
	"github.com/talaria-mcp/talaria/internal/hub"
	"github.com/talaria-mcp/talaria/internal/hub/activity"
	"github.com/talaria-mcp/talaria/internal/policy/guard"
	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/store"
)

// Options connect a console to what runs.
type Options struct {
	Hub      *hub.Hub
	Gate     *auth.Gate
	Store    *store.Store
	Guard    *guard.Guard
	Trend    *activity.Trend
	Redactor *redact.Redactor
	Logger   *slog.Logger

	Status  func(context.Context) Status
	Reports func(context.Context) ([]*guard.Report, error)
	// Reload puts the config file in force now.
	Reload func(context.Context) error
	// Announce shows a one-time link, given from its path on, to whoever started the gateway.
	Announce func(link string)
}

// Status is what talaria status says of the gateway.
type Status struct {
	Version  string
	Started  time.Time
	Problems []string
	Servers  []hub.ServerStatus // those that are off too
}

// A Console serves the pages. It must be closed.
type Console struct {
	Options
	templates func() *template.Template
	sessions  sessions
	logins    logins
	inventory atomic.Pointer[inventory] // as last shown
}

// New returns a console, and announces its first link.
func New(options Options) *Console {
	c := &Console{Options: options}
	c.templates = sync.OnceValue(c.parseTemplates)
	c.Announce(c.sessions.newLink())
	return c
}

// Close ends the sessions, and the sign-ins to servers that are under way.
func (c *Console) Close() {
	c.sessions.close()
	c.logins.close()
}

// Mount adds the console's routes, and leaves every other path alone. All pages
// are in one folder and link by relative addresses, so a proxy may add a prefix.
func (c *Console) Mount(mux *http.ServeMux) {
	for pattern, handler := range map[string]http.HandlerFunc{
		"GET /static/{file}": serveStatic,
		"GET /sign-in":       c.followLink,
		"POST /sign-in":      c.signIn,
		"POST /new-link":     c.renewLink,
		"POST /sign-out":     c.admin(c.signOut),

		"GET /{$}":       c.admin(c.serveServers),
		"GET /tools":     c.admin(c.serveTools),
		"GET /tool":      c.admin(c.serveTool),
		"GET /findings":  c.admin(c.serveFindings),
		"GET /approvals": c.admin(c.serveApprovals),
		"GET /activity":  c.admin(c.serveActivity),
		"GET /pulse":     c.admin(c.servePulse),

		"POST /tool":          c.admin(c.tryTool),
		"POST /restart":       c.action(c.restartServer),
		"POST /switch-server": c.action(c.switchServer),
		"POST /switch-tool":   c.action(c.switchTool),
		"POST /login":         c.action(c.beginLogin),
		"POST /login-answer":  c.action(c.answerLogin),
		"POST /login-cancel":  c.action(c.cancelLogin),
		"POST /approve":       c.action(c.approveReports),
		"POST /decide":        c.action(c.decide),
		"POST /revoke":        c.action(c.revoke),
	} {
		mux.Handle(pattern, c.protect(handler))
	}
}

const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// Bounds on a request's body.
const (
	maxAnonymousBytes = 64 << 10
	maxFormBytes      = 4 << 20
)

// protect applies to every route. It trusts no other origin, not even one that may use /mcp.
func (c *Console) protect(next http.Handler) http.Handler {
	next = http.NewCrossOriginProtection().Handler(next)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", contentSecurityPolicy)
		header.Set("Cross-Origin-Opener-Policy", "same-origin")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Referrer-Policy", "same-origin") // with none at all, forms would send Origin: null
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cache-Control", "no-store")
		// Where the gate turns a request away whatever its credentials, a session does not help.
		if c.Gate.NoAuth() || c.Hub.Config().HTTP.Off != "" {
			if _, denial := c.Gate.Authenticate(r); denial != nil {
				denial.Write(w)
				return
			}
		}
		next.ServeHTTP(w, r)
	})
}

// A adminRequest is one request of an admin's.
type adminRequest struct {
	http.ResponseWriter
	*http.Request
	session *session
}

func (c *Console) admin(serve func(adminRequest)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		s := c.sessions.find(r)
		if s == nil {
			c.askToSignIn(w, r, http.StatusUnauthorized, notice{})
			return
		}
		if !readForm(w, r, maxFormBytes) {
			return
		}
		ctx, release := s.caller.Bind(r.Context())
		defer release()
		serve(adminRequest{w, r.WithContext(ctx), s})
	}
}

// action makes a change, and goes back to the page that asked, which tells the outcome.
func (c *Console) action(act func(adminRequest) (done string, err error)) http.HandlerFunc {
	return c.admin(func(req adminRequest) {
		if done, err := act(req); err != nil {
			req.session.notice.Store(errorNotice(err))
		} else {
			c.Logger.Info("in the console: "+done, "caller", req.session.caller.Principal)
			req.session.notice.Store(&notice{Text: done})
		}
		redirect(req.ResponseWriter, pageAt(req.Referer()))
	})
}

func readForm(w http.ResponseWriter, r *http.Request, maxBytes int64) bool {
	r.Body = http.MaxBytesReader(w, r.Body, maxBytes)
	err := r.ParseForm()
	if err != nil {
		http.Error(w, "The form is too large, or malformed.", http.StatusBadRequest)
	}
	return err == nil
}
