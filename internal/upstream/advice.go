package upstream

import (
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/upstream/proc"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// withAdvice returns err followed by advice, or err itself if there is none.
func withAdvice(err error, advice string) error {
	if advice == "" {
		return err
	}
	return fmt.Errorf("%w; %s", err, advice)
}

// networkAdvice names the setting that would help with a request that got no HTTP response.
// connected says whether there was a socket to write the request to.
func networkAdvice(err error, connected, proxied bool) string {
	operation, isOperation := errors.AsType[*net.OpError](err)
	switch {
	case is[x509.UnknownAuthorityError](err):
		return "if a private CA or a company proxy signed it, put the path of that CA's bundle in ssl_verify"
	case is[x509.HostnameError](err):
		return "use a host in url that the certificate names"
	case is[x509.CertificateInvalidError](err):
		return "check this machine's clock, the server's certificate, and the CA bundle in ssl_verify"
	case isOperation && operation.Op == "remote error" && mentions(err.Error(), "certificate", "handshake failure"):
		return "it may want a client certificate that it trusts: check client_cert"
	case errors.Is(err, http.ErrSchemeMismatch):
		return "it does not use TLS on this port: check the port in url, or turn on TLS at the server"
	case connected:
		return ""
	case proxied:
		return "the request went through a proxy: check HTTPS_PROXY and HTTP_PROXY, or add the host to NO_PROXY"
	case is[*net.DNSError](err):
		return "the host's name was not found in DNS: check url, and set HTTPS_PROXY if this network needs a proxy"
	case isOperation && operation.Op == "dial":
		return "check that the server is running, and the host and port in url"
	case isOperation && operation.Op == "remote error", mentions(err.Error(), "tls:"), errors.Is(err, io.EOF):
		return "the TLS handshake failed: check the host and port in url, and client_cert"
	}
	return ""
}

// adviseOnHandshake adds to the error of a failed handshake the setting that would help.
func adviseOnHandshake(err error) error {
	status := 0
	if refusal, ok := errors.AsType[*statusError](err); ok {
		status = refusal.status
	}
	advice := ""
	switch {
	case status == http.StatusNotFound, status == http.StatusMethodNotAllowed, status == http.StatusGone:
		advice = "is url the server's MCP endpoint? It often ends in /mcp or /sse"
	case status == http.StatusProxyAuthRequired:
		advice = "put the proxy's user and password in HTTPS_PROXY or HTTP_PROXY, or add the host to NO_PROXY"
	case status == http.StatusMisdirectedRequest:
		advice = "it does not accept this host name: check url, or set Host in headers"
	case status == http.StatusBadGateway, status == http.StatusServiceUnavailable, status == http.StatusGatewayTimeout:
		advice = "the server, or a proxy in front of it, is not ready: check that it is running at url"
	case is[*wire.Error](err):
		advice = "if it needs a particular version of MCP, name that in protocol"
	case status != 0 && anotherOfferMayWork(err):
		advice = "check url, transport and headers; if it needs a particular version of MCP, name that in protocol"
	case errors.Is(err, io.EOF) && !is[notRunError](err):
		advice = "it closed the connection without an answer: check the scheme and port in url"
	}
	return withAdvice(err, advice)
}

// timeoutAdvice says what to check when an attempt to connect has run out of time.
func timeoutAdvice(settings config.Connection) string {
	advice := "if it is slow, raise that; otherwise check url and transport, and set HTTPS_PROXY if this network needs a proxy"
	if settings.Transport == config.Stdio {
		advice = "if it is downloading or is slow to start, raise that; otherwise check that command and args start an MCP server on stdio"
	}
	if firstOffer(settings.Protocol).hasExtensions() {
		advice += "; if it ignores an initialize with newer fields, set protocol: 2025-06-18"
	}
	return advice
}

// childAdvice names the variable that would help a child process that failed to start for want of
// a proxy or a CA, or returns "". environ is Talaria's environment, and stderr is the child's.
func childAdvice(settings config.Connection, environ, stderr []string, timedOut bool) string {
	if settings.Transport != config.Stdio {
		return ""
	}
	// Node warns of this feature at each start if it is told to follow the proxy variables, as in a sandbox.
	output := strings.ReplaceAll(strings.Join(stderr, "\n"), "EnvHttpProxyAgent", "")
	if mentions(output, "self_signed_cert", "self-signed cert", "self signed cert", "unable_to_get_issuer", "local issuer certificate",
		"unable_to_verify_leaf", "verify the first certificate", "certificate_verify_failed", "certificate verify failed", "unknownissuer", "unknown authority") {
		return "it does not trust a certificate: behind a company proxy, put the path of the CA's bundle in its env, as NODE_EXTRA_CA_CERTS for Node or SSL_CERT_FILE for others"
	}
	offline := mentions(output, "enotfound", "eai_again", "etimedout", "econnrefused", "econnreset", "enetunreach", "dns error", "name resolution", "proxy")
	withheld := proc.WithheldProxies(environ, settings.Env)
	switch {
	case len(withheld) > 0 && (offline || timedOut || len(stderr) > 0):
		return fmt.Sprintf("%[1]s was not passed to it, because it holds credentials: if it needs the proxy, add %[1]s: ${%[1]s} to its env", withheld[0])
	case offline:
		return "if this network needs a proxy, set HTTPS_PROXY in its env"
	}
	return ""
}

// exitAdvice says what to try after a process has exited, or returns "" if err is another failure or
// its cause is not a well-known one. cause is the line of its stderr that says why.
func exitAdvice(err error, cause string) string {
	exit, exited := errors.AsType[exitedError](err)
	switch {
	case !exited:
		return ""
	case mentions(exit.Error(), "signal: killed"), mentions(cause, "signal: killed", "out of memory", "memoryerror"):
		return "it was killed or ran out of memory: check the system's log, and any limit on memory"
	case mentions(cause, "cannot find module", "cannot find package", "no module named"):
		return "a module is missing: check the paths in args and cwd, and install the server's dependencies"
	case mentions(cause, "code e404", "code etarget", "no solution found"):
		return "its package was not found: check the name and version in args"
	case mentions(cause, "eaddrinuse", "address already in use"):
		return "its port is in use: stop the other copy, or give it another port"
	case mentions(cause, "environment variable", "env var", "api key", "api_key", "_token"):
		return "it may lack a variable: a server inherits only a few, so put the others in its env"
	case mentions(cause, "unknown option", "unknown argument", "unrecognized argument", "arguments are required", "usage:"):
		return "it refused its command line: check args"
	case mentions(cause, "enoent", "no such file", "can't open file", "command not found"):
		return "a file or program is missing: check the paths in args, cwd and env"
	case mentions(cause, "eacces", "permission denied"):
		return "it was denied access: check the permissions of the files that it uses"
	}
	return ""
}

// mentions reports whether text contains one of the lower-case phrases, in any case.
func mentions(text string, phrases ...string) bool {
	text = strings.ToLower(text)
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(text, phrase) })
}
