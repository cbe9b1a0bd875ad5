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
	"unicode"
	"unicode/utf8"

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

func (c *Console) render(w http.ResponseWriter, status int, name string, data any) {
	var html bytes.Buffer
	if err := c.templates().ExecuteTemplate(&html, name, data); err != nil {
		c.Logger.Error("a page of the console can't be shown", "page", name, "error", err)
		http.Error(w, "This page can't be shown; talaria logs says why.", http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = html.WriteTo(w) // the browser has left
}

// A notice is the outcome of an action.
type notice struct {
	Text string
	Bad  bool
}

func errorNotice(err error) *notice {
	text := err.Error()
	first, size := utf8.DecodeRuneInString(text)
	return &notice{string(unicode.ToUpper(first)) + text[size:], true}
}

// A frame is a page with what surrounds it.
type frame struct {
	Title, Tab string
	Live       bool // the script fetches the page again and again
	Page       any

	Notice     notice
	Caller     string
	Held       int
	Waiting    []store.Request
	WaitingErr error // why Waiting is not known
}

// pollHeader marks the script's own requests, which nobody is waiting to read.
const pollHeader = "Talaria-Poll"

func (c *Console) newFrame(req adminRequest, title, tab string) *frame {
	f := &frame{Title: title, Tab: tab, Caller: req.session.caller.Principal, Held: countHeld(c.Hub.Snapshot())}
	f.Waiting, f.WaitingErr = c.Store.WaitingRequests(req.Context())
	if req.Request.Header.Get(pollHeader) == "" {
		if n := req.session.notice.Swap(nil); n != nil {
			f.Notice = *n
		}
	}
	return f
}

// servePulse is what changes on a page that is too costly, or too delicate, to fetch again.
func (c *Console) servePulse(req adminRequest) {
	f := c.newFrame(req, "", "")
	f.Page = c.waitingFor(f, req.FormValue("id"))
	c.render(req.ResponseWriter, http.StatusOK, "pulse", f)
}

func serveStatic(w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("file")
	content, err := files.ReadFile("static/" + name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Cache-Control", "no-cache")
	w.Header().Set("ETag", strconv.Quote(idOf(string(content))))
	if strings.HasSuffix(name, ".js") { // a Windows registry may say otherwise
		w.Header().Set("Content-Type", "text/javascript; charset=utf-8")
	}
	http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
}

// idOf names a thing in addresses and in markup, where a server's own names don't belong.
func idOf(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return hex.EncodeToString(sum[:16])
}

// pageAt returns the relative address of the page that address ends in, or else of the first page.
func pageAt(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return "./"
	}
	switch name := u.Path[strings.LastIndex(u.Path, "/")+1:]; name {
	case "tools", "tool", "findings", "approvals", "activity":
		return (&url.URL{Path: name, RawQuery: u.Query().Encode()}).String()
	}
	return "./"
}

// redirect keeps the address relative, as http.Redirect does not.
func redirect(w http.ResponseWriter, page string) {
	w.Header().Set("Location", page)
	w.WriteHeader(http.StatusSeeOther)
}

// A pager is one page's place in a long list.
type pager struct {
	First, Last, Total int
	Previous, Next     string
}

func paginate[T any](req adminRequest, all []T, perPage int) ([]T, pager) {
	query, pages := req.URL.Query(), max(1, (len(all)+perPage-1)/perPage)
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
