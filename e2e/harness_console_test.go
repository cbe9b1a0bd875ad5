package e2e

import (
	"html"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"strings"
	"testing"
)

// A browser uses the console over HTTP. It keeps cookies, and runs no scripts.
type browser struct {
	t      testing.TB
	origin string
	web    *http.Client
}

// A page is the final response to a request, after redirects.
type page struct {
	*browser
	status  int
	header  http.Header
	address string
	html    string
}

func (p *process) newBrowser() *browser {
	jar, err := cookiejar.New(nil)
	must(p.t, err)
	return &browser{p.t, strings.TrimSuffix(p.url, "/mcp"), &http.Client{Jar: jar, Timeout: waitTimeout}}
}

// link returns the path and query of the nth one-time link, from 1.
func (p *process) link(n int) string {
	p.t.Helper()
	var links []string
	eventually(p.t, "a link to the console", func() bool {
		links = regexp.MustCompile(`sign-in\?code=\w+"`).FindAllString(p.log(), -1)
		return len(links) >= n
	})
	return strings.TrimSuffix(links[n-1], `"`)
}

// admin returns a browser that has signed in with the first one-time link.
func (p *process) admin() *browser {
	p.t.Helper()
	v := p.newBrowser()
	v.get(p.link(1)).want(http.StatusOK, "Sign out")
	return v
}

// request sends a form to a path. headers are pairs of name and value.
func (v *browser) request(method, path string, form url.Values, headers ...string) page {
	v.t.Helper()
	r, err := http.NewRequestWithContext(v.t.Context(), method, v.origin+"/"+path, strings.NewReader(form.Encode()))
	must(v.t, err)
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for ; len(headers) >= 2; headers = headers[2:] {
		r.Header.Set(headers[0], headers[1])
	}
	response, err := v.web.Do(r)
	must(v.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	must(v.t, err)
	return page{v, response.StatusCode, response.Header, response.Request.URL.String(), string(body)}
}

func (v *browser) get(path string) page {
	v.t.Helper()
	return v.request(http.MethodGet, path, nil)
}

func (v *browser) signIn(token string) page {
	v.t.Helper()
	return v.request(http.MethodPost, "sign-in", url.Values{"token": {token}})
}

// await loads a page until its text has the part.
func (v *browser) await(path, part string) (p page) {
	v.t.Helper()
	eventually(v.t, "the console to show "+part, func() bool {
		p = v.get(path)
		return strings.Contains(p.text(), part)
	})
	return p
}

// tool opens a tool's page by its offered name.
func (v *browser) tool(name string) page {
	v.t.Helper()
	return v.get(v.await("tools?q="+name, name).find(`href="(tool\?[^"]+)">` + name + "<"))
}

func (p page) text() string {
	return html.UnescapeString(regexp.MustCompile(`<[^>]*>`).ReplaceAllString(p.html, ""))
}

// want checks the status, and that each part is in the text.
func (p page) want(status int, parts ...string) page {
	p.t.Helper()
	if p.status != status {
		p.t.Fatalf("%s: status %d, want %d:\n%.2000s", p.address, p.status, status, p.text())
	}
	wantContains(p.t, p.text(), parts...)
	return p
}

// find returns the pattern's first group in the markup.
func (p page) find(pattern string) string {
	p.t.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(p.html)
	if match == nil {
		p.t.Fatalf("%s lacks %s:\n%s", p.address, pattern, p.html)
	}
	return html.UnescapeString(match[1])
}

// submit sends the first form whose action starts with the given text. It sends the
// form's hidden fields, and fields, which are pairs of name and value.
func (p page) submit(action string, fields ...string) page {
	p.t.Helper()
	start, form := `action="(`+regexp.QuoteMeta(action)+`[^"]*)"`, url.Values{}
	for _, hidden := range regexp.MustCompile(`type="hidden" name="(\w+)" value="([^"]*)"`).FindAllStringSubmatch(p.find(`(?s)(`+start+`.*?)</form>`), -1) {
		form.Add(hidden[1], html.UnescapeString(hidden[2]))
	}
	for ; len(fields) >= 2; fields = fields[2:] {
		form.Set(fields[0], fields[1])
	}
	return p.request(http.MethodPost, p.find(start), form, "Referer", p.address, "Origin", p.origin)
}
