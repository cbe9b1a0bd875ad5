// Package console serves the web pages on which an admin watches and manages a running gateway.
// [New] creates a [Console], and [Console.Mount] adds its routes to the gateway's mux.
//
// The pages are rendered on the server from the templates folder, and work without JavaScript. They
// do what the commands do, through the same code, and hold no policy of their own. Their routes are
// not a stable API.
package console

import (
	"cmp"
	"context"
	"errors"
	"html/template"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/gateway/auth"
	"github.com/talaria-mcp/talaria/internal/hub"
	"github.com/talaria-mcp/talaria/internal/hub/activity"
	"github.com/talaria-mcp/talaria/internal/policy/guard"
	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/store"
)

// Options connect a console to the running gateway.
type Options struct {
	Hub      *hub.Hub
	Gate     *auth.Gate
	Store    *store.Store
	Guard    *guard.Guard
	Trend    *activity.Trend
	Redactor *redact.Redactor
	Logger   *slog.Logger
	// View is how the gateway offers tools to its clients. It is the zero view if each client chooses.
	View registry.View

	// CachedListing returns what a server last listed, or nil. It works for a server that is off.
	CachedListing func(*config.Server) *registry.Listing
	// Status returns the gateway's current status.
	Status func(context.Context) Status
	// Reports returns the guard's reports on all servers.
	Reports func(context.Context) ([]*guard.Report, error)
	// Reload reads the config file again and applies it.
	Reload func(context.Context) error
	// PagesURL returns the address below which people reach the pages, with a final slash.
	PagesURL func() string
	// Announce shows a one-time sign-in link to whoever started the gateway. link is the URL's path
	// and query. If it is nil, links come only from [Console.NewLink].
	Announce func(link string)
}

// Status is the state of the gateway, as talaria status reports it.
type Status struct {
	Version  string
	Started  time.Time
	Problems []string           // errors, and changes that are not in force
	Warnings []string           // about the config
	Servers  []hub.ServerStatus // including those that are off
}

// A Console serves the pages. It is safe for concurrent use, and must be closed.
type Console struct {
	Options
	templates func() *template.Template // parses the templates on its first call
	sessions  sessions
	logins    logins
	inventory atomic.Pointer[inventory] // the cache of currentInventory
}

// New returns a console, and announces its first sign-in link.
func New(options Options) *Console {
	c := &Console{Options: options}
	c.templates = sync.OnceValue(c.parseTemplates)
	if c.Announce != nil {
		c.Announce(c.NewLink())
	}
	return c
}

// NewLink returns the path and query of a one-time sign-in link, which invalidates the previous one.
func (c *Console) NewLink() string { return c.sessions.newLink(0) }

// Close ends the sessions, and the sign-ins to servers that are under way.
func (c *Console) Close() {
	c.sessions.close()
	c.logins.close()
}

// Mount adds the console's routes to mux. All pages are at the same level and link to each other by
// relative URLs, so a reverse proxy may serve them under a prefix.
func (c *Console) Mount(mux *http.ServeMux) {
	for pattern, handler := range map[string]http.HandlerFunc{
		"GET /static/{file}": serveStatic,
		"GET /sign-in":       c.followLink,
		"POST /sign-in":      c.signIn,
		"GET /new-link":      func(w http.ResponseWriter, _ *http.Request) { redirect(w, "sign-in") },
		"POST /new-link":     c.renewLink,
		"POST /sign-out":     c.admin(c.signOut),

		"GET /{$}":       c.admin(c.serveServers),
		"GET /tools":     c.admin(c.serveTools),
		"GET /tool":      c.admin(c.serveTool),
		"GET /findings":  c.admin(c.serveFindings),
		"GET /approvals": c.admin(c.serveApprovals),
		"GET /activity":  c.admin(c.serveActivity),
		"GET /call":      c.admin(c.serveCall),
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
		"POST /clear-flow":    c.action(c.clearFlow),
		"POST /revoke":        c.action(c.revoke),
	} {
		mux.Handle(pattern, c.protect(handler))
	}
	for pattern, handler := range c.accountRoutes() {
		mux.Handle(pattern, c.protect(handler))
	}
}

// The content security policy. The consent page has only its base.
const (
	basePolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; " +
		"base-uri 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
	contentSecurityPolicy = basePolicy + "; form-action 'self'"
)

// Bounds on a request's body.
const (
	maxAnonymousBytes = 64 << 10
	maxFormBytes      = 4 << 20
)

// protect wraps every route. It sets the security headers and refuses cross-origin changes, even
// from an origin that is allowed to use /mcp.
func (c *Console) protect(next http.Handler) http.Handler {
	next = http.NewCrossOriginProtection().Handler(next)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", contentSecurityPolicy)
		header.Set("Cross-Origin-Opener-Policy", "same-origin")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Referrer-Policy", "same-origin") // With no-referrer, forms would send Origin: null.
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cache-Control", "no-store")
		// The gate refuses remote requests under --no-auth, and all requests while HTTP is
		// paused. A console session must not get around that.
		if c.Gate.NoAuth() || c.Hub.Config().HTTP.Off != "" {
			if _, denial := c.Gate.Authenticate(r); denial != nil {
				denial.Write(w)
				return
			}
		}
		next.ServeHTTP(w, r)
	})
}

// An adminRequest is a request from a signed-in admin, with its response writer. Its form has been
// parsed, and its context ends when the session does.
type adminRequest struct {
	http.ResponseWriter
	*http.Request
	session *session
}

// admin returns a handler that calls serve for a signed-in admin, and shows the sign-in page to
// anyone else.
func (c *Console) admin(serve func(adminRequest)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		s := c.sessions.find(r)
		if s == nil {
			c.askToSignIn(w, r, http.StatusUnauthorized, c.endNotice(r))
			return
		}
		if !readForm(w, r, maxFormBytes) {
			return
		}
		ctx, release := s.caller.Bind(r.Context())
		defer release()
		warn := func(err error) { c.Logger.Warn("in the console: " + err.Error()) }
		ctx = store.WithActor(ctx, store.Actor{Name: s.caller.Principal, Via: "the console", Warn: warn})
		serve(adminRequest{w, r.WithContext(ctx), s})
	}
}

// action returns the handler for a form that changes something. It calls act, and redirects to the
// page that the form was on. That page shows act's error or, if there is none, its message. If act
// fails with a [handoverError], the admin is asked about that instead.
func (c *Console) action(act func(adminRequest) (done string, err error)) http.HandlerFunc {
	return c.admin(func(req adminRequest) {
		back := pageAt(cmp.Or(req.PostForm.Get("back"), req.Referer()))
		done, err := act(req)
		if question, ok := errors.AsType[*handoverError](err); ok {
			c.askAboutHandovers(req, question, back)
			return
		}
		outcome := notice{Text: done}
		if err != nil {
			outcome = *errorNotice(err)
		} else {
			c.Logger.Info("in the console: "+done, "caller", req.session.caller.Principal)
		}
		redirect(req.ResponseWriter, req.session.notices.attach(back, outcome))
	})
}

// readForm parses the request's form. If that fails, it sends the error and returns false.
func readForm(w http.ResponseWriter, r *http.Request, maxBytes int64) bool {
	r.Body = http.MaxBytesReader(w, r.Body, maxBytes)
	err := r.ParseForm()
	if err != nil {
		http.Error(w, "The form is too large, or malformed.", http.StatusBadRequest)
	}
	return err == nil
}
