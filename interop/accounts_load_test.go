package interop

import (
	"bytes"
	"errors"
	"fmt"
	"html"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
)

// An identityCheck stands before the servers. Each call says in its arguments who made it, and the check compares
// that with the owner of the call's credential.
type identityCheck struct {
	t       *testing.T
	checked atomic.Int64
}

var claimedCaller = regexp.MustCompile(`"who":"(\w+)"`)

// with returns a setup for a server, given a function that finds the owner of a bearer token.
func (c *identityCheck) with(ownerOf func(token string) string) func(http.ResponseWriter, *http.Request, http.Handler) {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		if claim := claimedCaller.FindSubmatch(body); claim != nil {
			c.checked.Add(1)
			if owner := ownerOf(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")); owner != string(claim[1]) {
				c.t.Errorf("a call of %s had the credential of %q", claim[1], owner)
			}
		}
		next.ServeHTTP(w, r)
	}
}

// connectAccounts stores a person's secret and signs them in, with each request on another replica than the last.
func connectAccounts(t *testing.T, provider *mcptest.Provider, replicas []replica, name, token string) {
	jar, err := cookiejar.New(nil)
	must(t, err)
	web, requests := &http.Client{Jar: jar}, 0
	send := func(method, path string, form url.Values) string {
		requests++
		req, err := http.NewRequestWithContext(t.Context(), method, replicas[requests%len(replicas)].url+path, strings.NewReader(form.Encode()))
		must(t, err)
		req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		req.Host = "mcp.example.com" // as behind a balancer
		res, err := web.Do(req)
		must(t, err)
		defer res.Body.Close()
		body, err := io.ReadAll(res.Body)
		must(t, err)
		return string(body)
	}
	send(http.MethodPost, "/account-sign-in", url.Values{"token": {token}})
	wantText(t, send(http.MethodPost, "/account-secrets?server=keys", url.Values{"secret.KEY": {"key-of-" + name}}), "Saved")
	address := regexp.MustCompile(`id="provider" href="([^"]+)"`).FindStringSubmatch(send(http.MethodPost, "/account-connect?server=oauth", nil))
	must(t, mcptest.Visit(html.UnescapeString(address[1])+"&login_hint="+name))
	wantText(t, send(http.MethodGet, strings.TrimPrefix(provider.RedirectURL(), "http://mcp.example.com"), nil), "You are signed in")
}

func TestNoCallHasAnothersCredentialAcrossReplicas(t *testing.T) {
	t.Parallel()
	const calls, workersEach = 10_000, 4
	check, provider := &identityCheck{t: t}, mcptest.NewProvider(t)
	provider.Set(mcptest.ProviderBehavior{HoldsRedirect: true, TokenLife: 2})
	spec := mcptest.Spec{Tools: []string{"echo"}}
	keys := mcptest.HTTP(t, spec, mcptest.Wrap(check.with(func(token string) string { return strings.TrimPrefix(token, "key-of-") })))
	oauth := mcptest.HTTP(t, spec, mcptest.Wrap(check.with(provider.LoginHint)), provider.RequireToken())
	cluster := newCluster(t, fmt.Sprintf(`
talaria: {http: {public_url: "http://mcp.example.com/mcp"}}
mcp_servers:
  keys: {url: %q, headers: {Authorization: "Bearer ${caller:KEY}"}, supports_parallel_tool_calls: true}
  oauth: {url: %q, auth: oauth, isolate: caller, supports_parallel_tool_calls: true}
`, keys.URL, oauth.URL))
	tokens := map[string]string{}
	for _, name := range []string{"ann", "bob", "cy", "di", "leaver"} {
		tokens[name] = cluster.run("token", "create", name)
	}
	replicas := []replica{cluster.start(), cluster.start()}
	for name, token := range tokens {
		connectAccounts(t, provider, replicas, name, token)
		for _, r := range replicas {
			awaitThat(t, "the tools of "+name, func() bool {
				return !strings.Contains(caller{token: token}.ask(t, r.url, "tools/list", object{}), "_connect")
			})
		}
	}

	var answered atomic.Int64
	var revoking atomic.Bool
	var workers sync.WaitGroup
	// The calls go on until there have been enough of them, and two refreshes for each person.
	isDone := func() bool {
		return answered.Load() >= calls && provider.Count("refresh_token") >= 2*len(tokens) || t.Failed()
	}
	for name, token := range tokens {
		clients := []caller{{token: token}, caller{token: token}.inSession(t, replicas[0].url, object{})}
		for worker := range workersEach {
			workers.Go(func() {
				random := rand.New(rand.NewPCG(24, uint64(worker)))
				for n := 0; !isDone(); n++ {
					params := tool([]string{"mcp_keys_echo", "mcp_oauth_echo"}[random.IntN(2)], object{"who": name})
					answer, err := clients[random.IntN(2)].request(t.Context(), replicas[random.IntN(2)].url, fmt.Sprint(worker, "-", n), "tools/call", params, nil)
					mayFail := name == "leaver" && revoking.Load()
					switch {
					case err == nil && strings.Contains(answer, `\"who\":\"`+name+`\"`):
						answered.Add(1)
					case !mayFail:
						t.Errorf("a call of %s got %s, %v", name, answer, err)
					case errors.Is(err, statusError(http.StatusUnauthorized)):
						return
					}
				}
			})
		}
	}
	awaitThat(t, "a third of the calls", func() bool { return answered.Load() > calls/3 || t.Failed() })
	revoking.Store(true)
	cluster.run("token", "revoke", "leaver")
	workers.Wait()

	if left := cluster.run("mcp", "credential", "list"); strings.Contains(left, "leaver") || strings.Count(left, "token:") != 8 {
		t.Errorf("these credentials are left:\n%s", left)
	}
	if check.checked.Load() < calls {
		t.Errorf("only %d calls were checked", check.checked.Load())
	}
	t.Logf("%d calls were checked, across %d refreshes", check.checked.Load(), provider.Count("refresh_token"))
}
