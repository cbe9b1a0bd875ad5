package interop

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"

	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
)

// A signInCluster is three replicas that are their own authorization server. They are behind a proxy that
// serves them under a prefix, and sends each request to the next one.
type signInCluster struct {
	*cluster
	base  string // the URL below which the endpoint and the pages are
	token string // of the caller ada
}

func startSignInCluster(t *testing.T) signInCluster {
	var replicas []*url.URL
	var requests atomic.Int64
	proxy := httptest.NewUnstartedServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.Out.URL.Path = strings.TrimPrefix(r.In.URL.Path, "/team")
		r.SetURL(replicas[requests.Add(1)%int64(len(replicas))])
	}})
	base := "http://" + proxy.Listener.Addr().String() + "/team"
	server := mcptest.HTTP(t, mcptest.Spec{Tools: []string{"echo", "fail"}})
	const config = "talaria:\n  http: {sign_in: tokens, public_url: %q}\n  limits: {first_list_seconds: %v}\nmcp_servers:\n  a: {url: %q}\n"
	c := newCluster(t, fmt.Sprintf(config, base+"/mcp", waitTimeout.Seconds(), server.URL))

	// The token comes from a SQLite home, as after a move to PostgreSQL.
	home := c.newHome()
	token, err := c.runIn(home, os.Environ(), "token", "create", "ada", "--tools", "a:echo")
	must(t, err)
	_, err = c.runIn(home, c.environ, "database", "copy")
	must(t, err)
	for range 3 {
		address, err := url.Parse(c.start().url)
		must(t, err)
		replicas = append(replicas, address)
	}
	proxy.Start()
	t.Cleanup(func() {
		proxy.CloseClientConnections()
		proxy.Close()
	})
	return signInCluster{c, base, token}
}

// allow submits the consent page, and returns the URL to which that redirects.
func (c signInCluster) allow(consentURL string) (*url.URL, error) {
	browser := &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := browser.PostForm(consentURL, url.Values{"token": {c.token}})
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	return response.Location()
}

func TestSigningInToTalariaAcrossReplicas(t *testing.T) {
	t.Parallel()
	c := startSignInCluster(t)
	for _, sdk := range []string{"1", "2"} {
		t.Run("TypeScript SDK "+sdk, func(t *testing.T) { signInWithTypeScript(t, c, sdk) })
	}
	for _, era := range []string{handshakeEra, statelessEra} {
		t.Run("Go SDK "+era, func(t *testing.T) { signInWithGo(t, c, era) })
	}
	t.Run("Chromium", func(t *testing.T) { signInWithChromium(t, c) })
	wantText(t, c.run("token", "clients", "ada"), "TypeScript SDK 1", "TypeScript SDK 2", "Go SDK")
}

func signInWithTypeScript(t *testing.T, c signInCluster, sdk string) {
	cmd := node(stepContext(t), "peers/oauth-client.mjs", sdk, c.base+"/mcp")
	cmd.Stderr = newTranscript(t, "stderr of the client")
	stdin, err := cmd.StdinPipe()
	must(t, err)
	stdout, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	lines := bufio.NewScanner(stdout)
	lines.Scan()
	callback, err := c.allow(lines.Text())
	must(t, err)
	fmt.Fprintln(stdin, callback)
	for _, when := range []string{"after signing in", "after a refresh"} {
		lines.Scan()
		wantEqual(t, "the tools "+when, lines.Text(), "mcp_a_echo")
	}
	must(t, cmd.Wait())
}

func signInWithGo(t *testing.T, c signInCluster, era string) {
	handler, err := auth.NewAuthorizationCodeHandler(&auth.AuthorizationCodeHandlerConfig{
		DynamicClientRegistrationConfig: &auth.DynamicClientRegistrationConfig{
			Metadata: &oauthex.ClientRegistrationMetadata{ClientName: "Go SDK", RedirectURIs: []string{"http://127.0.0.1/callback"}},
		},
		AuthorizationCodeFetcher: func(_ context.Context, args *auth.AuthorizationArgs) (*auth.AuthorizationResult, error) {
			callback, err := c.allow(args.URL)
			if err != nil {
				return nil, err
			}
			answer := callback.Query()
			return &auth.AuthorizationResult{Code: answer.Get("code"), State: answer.Get("state"), Iss: answer.Get("iss")}, nil
		},
		NewTokenSource: func(ctx context.Context, config *oauth2.Config, token *oauth2.Token) (oauth2.TokenSource, error) {
			token.AccessToken = "" // The client must then begin with a refresh.
			return config.TokenSource(ctx, token), nil
		},
	})
	must(t, err)
	client := mcp.NewClient(&mcp.Implementation{Name: "interop", Version: "1.0.0"}, nil)
	session, err := client.Connect(stepContext(t), &mcp.StreamableClientTransport{Endpoint: c.base + "/mcp", OAuthHandler: handler}, &mcp.ClientSessionOptions{ProtocolVersion: era})
	must(t, err)
	defer session.Close()
	wantEqual(t, "the tools", toolNames(t, goSDK{session}), []string{"mcp_a_echo"})
	wantText(t, call(t, goSDK{session}, "mcp_a_echo", object{"text": "hello"}), "hello")
}

func signInWithChromium(t *testing.T, c signInCluster) {
	const name = `<b id="bold">Chat</b> <img src=x onerror=alert(1)> WWWWWWWWWWWWWWWWWWWWWWWWWWW`
	// Like many hosted clients, this one redirects again, to another origin.
	done := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `<!doctype html><p id="done">Done`) }))
	defer done.Close()
	callback := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, done.URL+"?"+r.URL.RawQuery, http.StatusFound)
	}))
	defer callback.Close()

	metadata, _ := json.Marshal(object{"client_name": name, "redirect_uris": []string{"http://127.0.0.1/callback"}})
	response, err := http.Post(c.base+"/oauth/register", "application/json", strings.NewReader(string(metadata)))
	must(t, err)
	defer response.Body.Close()
	var registered struct {
		ID string `json:"client_id"`
	}
	must(t, json.NewDecoder(response.Body).Decode(&registered))
	client := oauth2.Config{ClientID: registered.ID, RedirectURL: callback.URL + "/callback", Endpoint: oauth2.Endpoint{AuthURL: c.base + "/authorize", TokenURL: c.base + "/oauth/token"}}
	verifier := oauth2.GenerateVerifier()
	consent := client.AuthCodeURL(rand.Text(), oauth2.S256ChallengeOption(verifier))

	b := openTab(t)
	answer := func(name string) string {
		return b.evaluate(fmt.Sprintf("new URLSearchParams(location.search).get(%q)", name))
	}
	wantPlainAndNarrow := func() {
		t.Helper()
		wantText(t, b.evaluate("document.body.innerText"), name, "127.0.0.1")
		wantEqual(t, "elements made from markup", b.evaluate(`document.querySelectorAll('#bold, [onerror]').length`), "0")
		wantEqual(t, "scrolling sideways", b.evaluate("document.documentElement.scrollWidth > innerWidth"), "false")
		wantEqual(t, "the console's styles", b.evaluate("getComputedStyle(document.body).display"), "grid")
	}
	b.do("opening the consent page on a phone", chromedp.EmulateViewport(360, 700), chromedp.Navigate(consent), see("#redirect-host"))
	wantPlainAndNarrow()
	b.do("denying", click("button[name=deny]"), see("#done"))
	wantEqual(t, "the error", answer("error"), "access_denied")

	b.do("giving a wrong token", chromedp.Navigate(consent), typeIn("#token", "tlr_WRONG"+kb.Enter), see(".banner.bad"))
	b.do("allowing", typeIn("#token", c.token+kb.Enter), see("#done"))
	tokens, err := client.Exchange(stepContext(t), answer("code"), oauth2.VerifierOption(verifier))
	must(t, err)
	signedIn := caller{token: tokens.AccessToken}
	wantText(t, signedIn.ask(t, c.base, "tools/list", object{}), "mcp_a_echo")

	b.do("listing the clients", chromedp.Navigate(consent), click("a[href=clients]"), see("#token:not(:has(~ .answers))"), typeIn("#token", c.token+kb.Enter), see(".clients"))
	wantPlainAndNarrow()
	b.do("signing the newest out", click(".clients li:last-child input"), typeIn("#token", c.token+kb.Enter), see(".banner.good"))
	awaitThat(t, "the access token to be refused", func() bool {
		_, err := signedIn.request(stepContext(t), c.base, "1", "tools/list", object{}, nil)
		return errors.Is(err, statusError(http.StatusUnauthorized))
	})
}
