package console

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"encoding/hex"
	"fmt"
	"html/template"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/talaria-mcp/talaria/internal/store"
)

//go:embed templates static
var files embed.FS

func (c *Console) parseTemplates() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{
		"text": c.text, "line": c.line,
		"number": number, "count": count, "size": size, "milliseconds": milliseconds,
		"since": func(t time.Time) string { return formatDuration(time.Since(t)) },
		"until": func(t time.Time) string { return formatDuration(time.Until(t)) },
	}).ParseFS(files, "templates/*.html"))
}

// render responds with the named template. It renders into a buffer first, so that a failure does
// not send half a page.
func (c *Console) render(w http.ResponseWriter, status int, name string, data any) {
	var html bytes.Buffer
	if err := c.templates().ExecuteTemplate(&html, name, data); err != nil {
		c.Logger.Error("a page of the console can't be shown", "page", name, "error", err)
		http.Error(w, "This page can't be shown; talaria logs says why.", http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = html.WriteTo(w) // This fails only if the browser has disconnected.
}

// A frame is the data of a whole page: that of the layout, which all pages share, and the page's
// own.
type frame struct {
	Title, Tab string
	Live       bool // whether the script polls the whole page, rather than only /pulse
	Page       any  // the data of the page's own template

	Notice     notice
	Caller     string
	Held       int             // how many definitions the guard holds
	Waiting    []store.Request // the calls that wait for approval
	WaitingErr error           // why Waiting could not be read
}

// newFrame returns a frame with the layout's data filled in.
func (c *Console) newFrame(req adminRequest, title, tab string) *frame {
	f := &frame{Title: title, Tab: tab, Caller: req.session.caller.Principal, Held: countHeld(c.Hub.Snapshot())}
	f.Waiting, f.WaitingErr = c.Store.WaitingRequests(req.Context())
	f.Notice = req.session.notices.take(req.URL.Query().Get(noticeParameter))
	return f
}

// servePulse serves the counts in the navigation bar. The script polls it on pages that are not live.
func (c *Console) servePulse(req adminRequest) {
	c.render(req.ResponseWriter, http.StatusOK, "pulse", c.newFrame(req, "", ""))
}

// serveStatic serves an embedded file, which browsers may cache but must revalidate.
func serveStatic(w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("file")
	content, err := files.ReadFile("static/" + name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Cache-Control", "no-cache")
	w.Header().Set("ETag", strconv.Quote(idOf(string(content))))
	if strings.HasSuffix(name, ".js") { // The Windows registry may map .js to another type.
		w.Header().Set("Content-Type", "text/javascript; charset=utf-8")
	}
	http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
}

// idOf returns a short hash of parts, for use in URLs and element ids. A server's own names are not
// used there, because they may contain anything.
func idOf(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return hex.EncodeToString(sum[:16])
}

// pageAt returns the relative URL of the console page that address names, or that of the first page
// if it names none. The result never leads out of the console.
func pageAt(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return "./"
	}
	query := u.Query()
	query.Del(noticeParameter)
	switch name := u.Path[strings.LastIndex(u.Path, "/")+1:]; name {
	case "tools", "tool", "findings", "approvals", "activity", "call":
		return (&url.URL{Path: name, RawQuery: query.Encode()}).String()
	}
	return "./"
}

// redirect sends a relative Location. [http.Redirect] would make the path absolute, and so lose a
// proxy's prefix.
func redirect(w http.ResponseWriter, page string) {
	w.Header().Set("Location", page)
	w.WriteHeader(http.StatusSeeOther)
}

// A pager is one page's position in a long list.
type pager struct {
	First, Last, Total int    // positions count from 1
	Previous, Next     string // relative URLs; empty if there is no such page
}

// paginate returns the part of all that the request's page parameter selects.
func paginate[T any](req adminRequest, all []T, perPage int) ([]T, pager) {
	query := req.URL.Query()
	query.Del(noticeParameter)
	pages := max(1, (len(all)+perPage-1)/perPage)
	page, _ := strconv.Atoi(query.Get("page"))
	page = min(max(page, 1), pages)
	link := func(to int) string {
		if to < 1 || to > pages {
			return ""
		}
		query.Set("page", strconv.Itoa(to))
		return "?" + query.Encode()
	}
	start, end := (page-1)*perPage, min(page*perPage, len(all))
	return all[start:end], pager{start + 1, end, len(all), link(page - 1), link(page + 1)}
}
