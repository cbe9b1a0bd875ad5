package interop

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"sync"
	"testing"
	"time"
)

// withBrowser returns a talaria command whose browser is peers/browser.mjs.
func withBrowser(ctx context.Context, home string, args ...string) *exec.Cmd {
	cmd := command(ctx, program("talaria"), append([]string{"--home", home}, args...)...)
	cmd.Env = append(os.Environ(), "BROWSER=node peers/browser.mjs")
	return cmd
}

// A protectedServer is peers/provider.mjs, and a home that names it.
type protectedServer struct {
	t            *testing.T
	origin, home string
}

func startProtected(t *testing.T, firstLifetime, settings string) protectedServer {
	t.Helper()
	origin := startDaemon(t, node(t.Context(), "peers/provider.mjs", firstLifetime)).origin(t)
	return protectedServer{t, origin, newHome(t, fmt.Sprintf("  notes:\n    url: %s/mcp\n    auth: oauth\n    oauth: {%s}\n", origin, settings))}
}

func (s protectedServer) want(text string, args ...string) {
	s.t.Helper()
	out, err := withBrowser(stepContext(s.t), s.home, args...).CombinedOutput()
	if err != nil {
		s.t.Errorf("talaria %q: %v", args, err)
	}
	wantText(s.t, string(out), text)
}

func (s protectedServer) wantEvents(want map[string]int) {
	s.t.Helper()
	res, err := http.Get(s.origin + "/events")
	must(s.t, err)
	defer res.Body.Close()
	body, err := io.ReadAll(res.Body)
	must(s.t, err)
	wantEqual(s.t, "what the provider did", decode[map[string]int](s.t, body), want)
}

func (s protectedServer) awaitExpiry() {
	s.t.Helper()
	file, err := os.ReadFile(filepath.Join(s.home, "mcp-tokens", "notes.json"))
	must(s.t, err)
	token := decode[struct {
		ExpiresAt float64 `json:"expires_at"`
	}](s.t, file)
	time.Sleep(time.Until(time.Unix(int64(token.ExpiresAt)+1, 0)))
}

func TestTheFirstCallSignsInThroughLoginAndConsent(t *testing.T) {
	t.Parallel()
	s := startProtected(t, "3600", "")
	s.want("you are tester", "call", "notes:whoami")
	s.want("you are tester", "call", "notes:whoami")
	s.wantEvents(map[string]int{"registration": 1, "login": 1, "consent": 1, "authorization_code": 1})
	s.want("Signed in", "mcp", "reauth", "--all")
	s.wantEvents(map[string]int{"registration": 1, "login": 2, "consent": 2, "authorization_code": 2})
}

func TestEightProcessesRefreshAnExpiredRotatingTokenOnce(t *testing.T) {
	t.Parallel()
	s := startProtected(t, "1", "")
	s.want("Signed in", "mcp", "login", "notes")
	s.awaitExpiry()
	var calls sync.WaitGroup
	for range 8 {
		calls.Go(func() { s.want("you are tester", "call", "notes:whoami") })
	}
	calls.Wait()
	s.wantEvents(map[string]int{"registration": 1, "login": 1, "consent": 1, "authorization_code": 1, "refresh_token": 1})
}

func TestTheDeviceFlowSignsInWithoutARedirect(t *testing.T) {
	t.Parallel()
	s := startProtected(t, "3600", "")
	login := startDaemon(t, withBrowser(t.Context(), s.home, "mcp", "login", "notes", "--flow", "device"))
	address := regexp.MustCompile(`(http://\S+)\n`)
	login.await(t, func() bool { return address.MatchString(login.stderr.String()) })
	must(t, node(stepContext(t), "peers/browser.mjs", address.FindStringSubmatch(login.stderr.String())[1]).Run())
	select {
	case <-login.exited:
	case <-time.After(waitTimeout):
		t.Fatal("the login did not end")
	}
	s.want("you are tester", "call", "notes:whoami")
	s.wantEvents(map[string]int{"registration": 1, "login": 1, "consent": 1, "urn:ietf:params:oauth:grant-type:device_code": 1})
}

func TestClientCredentialsNeedNoPerson(t *testing.T) {
	t.Parallel()
	s := startProtected(t, "3600", "flow: client_credentials, client_id: robot, client_secret: robot-secret-4711")
	s.want("you are robot", "call", "notes:whoami")
	s.want("you are robot", "call", "notes:whoami")
	s.wantEvents(map[string]int{"client_credentials": 1})
}
