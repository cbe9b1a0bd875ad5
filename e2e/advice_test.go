package e2e

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/talaria-mcp/talaria/internal/setup/clientconfig"
	"github.com/talaria-mcp/talaria/internal/testutil/mcptest"
)

func TestAnIgnoredTokenInTheEnvironmentIsPointedOut(t *testing.T) {
	t.Parallel()
	const warning = "TALARIA_TOKEN is ignored, because .env sets another"
	h := newHome(t).setenv("TALARIA_TOKEN", "from-the-environment")
	h.write(".env", "TALARIA_TOKEN=from-the-file\n")
	wantContains(t, h.serveTeam().log(), warning)
	h.run("serve", "--attach", "http://127.0.0.1:1/mcp").want(0, warning)
	wantLacks(t, h.setenv("TALARIA_TOKEN", "from-the-file").run("serve", "--attach", "http://127.0.0.1:1/mcp").want(0).all(), warning)
}

func TestAttachSaysWhatAnUntrustedCertificateNeeds(t *testing.T) {
	t.Parallel()
	gateway := httptest.NewUnstartedServer(http.NotFoundHandler())
	gateway.Config.ErrorLog = log.New(io.Discard, "", 0)
	gateway.StartTLS()
	defer gateway.Close()
	c := newHome(t).attach(gateway.URL, overStdio)
	wantContains(t, c.call("any", `{}`).wantFailure(), "must be added to the system's certificates")
}

func TestCheckLoadsTheCertificate(t *testing.T) {
	t.Parallel()
	h := newHome(t, entry("s", mcptest.Stdio(t, mcptest.Spec{})), "talaria: {http: {tls_cert: missing.pem}}")
	h.run("check").want(0, "serve --http will not start", "missing.pem")
}

func TestACallToAServerThatIsOffIsRecordedWithTheReason(t *testing.T) {
	t.Parallel()
	s := mcptest.Stdio(t, mcptest.Spec{})
	h := newHome(t, entry("s", s, "overrides: {echo: {otherwize: ask}}"), entry("other", s))
	h.connect(overStdio).call("mcp_s_echo", `{}`)
	wantContains(t, h.awaitRecords(1)[0].str("reason"), "The server s is off", "otherwize")
}

func TestConnectNamesTheNetworkSettingsThatADesktopLacks(t *testing.T) {
	t.Parallel()
	d := newSetupHome(t)
	d.setenv("NODE_EXTRA_CA_CERTS", "/etc/company.pem")
	d.configure(entry("s", mcptest.Stdio(t, mcptest.Spec{})))
	wantLacks(t, d.runConnect(clientconfig.Codex, "--yes").want(0).all(), "NODE_EXTRA_CA_CERTS")
	d.configure(entry("s", mcptest.Stdio(t, mcptest.Spec{ExitAtStart: true})))
	d.runConnect(clientconfig.Codex, "--yes").want(0, "does not start there", "won't have this shell's", "NODE_EXTRA_CA_CERTS")
}
