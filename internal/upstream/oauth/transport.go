package oauth

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/talaria-mcp/talaria/internal/awake"
	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// requestTimeout limits one request to a provider.
const requestTimeout = 30 * time.Second

// A safeTransport is the HTTP transport for one sign-in or refresh. The server chooses the
// addresses of those requests, so it refuses any that would lead into a more private network
// than the server's. It resolves each name once and dials exactly the addresses that it checked,
// so DNS can't change the answer in between. It is safe for concurrent use.
type safeTransport struct {
	network
	server                 *url.URL
	connection             config.Connection
	serverHost, otherHosts *http.Transport // only serverHost has the server's TLS settings

	mu       sync.Mutex // guards resolved
	resolved map[string][]netip.Addr
}

func (s *Session) newSafeTransport() (*safeTransport, error) {
	t := &safeTransport{network: s.network, server: s.url, connection: s.connection, resolved: map[string][]netip.Addr{}}
	own, other := &tls.Config{}, &tls.Config{}
	var err error
	if s.TLS != nil {
		own, err = s.TLS()
		if err != nil {
			return nil, err
		}
	}
	// A private CA may have signed the provider's certificate too.
	if path := s.connection.TLS.CAFile; path != "" {
		bundle, err := os.ReadFile(path)
		if err != nil {
			return nil, fmt.Errorf("ssl_verify: %w", err)
		}
		other.RootCAs, err = x509.SystemCertPool()
		if err != nil {
			other.RootCAs = x509.NewCertPool()
		}
		other.RootCAs.AppendCertsFromPEM(bundle)
	}
	transport := func(settings *tls.Config) *http.Transport {
		return &http.Transport{Proxy: t.proxy, DialContext: t.dialResolved, TLSClientConfig: settings, DisableKeepAlives: true, MaxResponseHeaderBytes: 64 << 10}
	}
	t.serverHost, t.otherHosts = transport(own), transport(other)
	return t, nil
}

// client returns an HTTP client that uses t, and that follows a redirect to another origin only
// for GET.
func (t *safeTransport) client() *http.Client {
	return &http.Client{Transport: t, CheckRedirect: func(next *http.Request, earlier []*http.Request) error {
		next.Header.Del("Referer") // The server's url may hold a secret.
		switch first := earlier[0]; {
		case len(earlier) > 5:
			return errors.New("it redirects in a loop")
		case first.Method != http.MethodGet && originOf(next.URL) != originOf(first.URL):
			return fmt.Errorf("it redirects to another origin, %s, where credentials do not follow", originOf(next.URL))
		}
		return nil
	}}
}

// RoundTrip makes one request, which must end within requestTimeout. [http.Client.Timeout] would count
// a pause of this process, and so could lose a rotated refresh token that had arrived in time.
func (t *safeTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	ctx, cancel := awake.WithTimeout(req.Context(), requestTimeout)
	res, err := t.send(req.Clone(ctx))
	if err != nil {
		cancel()
		return nil, err
	}
	res.Body = cancellingBody{res.Body, cancel}
	return res, nil
}

// A cancellingBody ends its request's context when it is closed.
type cancellingBody struct {
	io.ReadCloser
	cancel context.CancelFunc
}

func (b cancellingBody) Close() error {
	defer b.cancel()
	return b.ReadCloser.Close()
}

// send checks the address of each request, including each step of a redirect. It adds the
// configured headers only for the server's own origin, and modifies req.
func (t *safeTransport) send(req *http.Request) (*http.Response, error) {
	if err := t.check(req.Context(), req.URL); err != nil {
		if req.Body != nil {
			_ = req.Body.Close()
		}
		return nil, err
	}
	req.Header.Set("User-Agent", "talaria/"+wire.ProductVersion())
	if originOf(req.URL) == originOf(t.server) {
		for name, value := range t.connection.Headers {
			if name == "Host" {
				req.Host = value
			} else if name != "Authorization" && name != "Content-Type" && name != "Accept" {
				req.Header.Set(name, value)
			}
		}
	}
	if agent := t.connection.OAuth.UserAgent; agent != "" && req.Header.Get("Content-Type") == "application/x-www-form-urlencoded" {
		req.Header.Set("User-Agent", agent)
	}
	transport := t.otherHosts
	if hostOf(req.URL) == hostOf(t.server) {
		transport = t.serverHost
	}
	res, err := transport.RoundTrip(req)
	if is[x509.UnknownAuthorityError](err) {
		err = fmt.Errorf("%s: %w; if a private CA signed it, name that CA's file in ssl_verify", originOf(req.URL), err)
	}
	return res, err
}

func hostOf(u *url.URL) string { return strings.ToLower(u.Hostname()) }

// originOf returns scheme://host[:port], with the host in lower case and without a default port.
func originOf(u *url.URL) string {
	host := strings.ToLower(u.Host)
	if port := u.Port(); u.Scheme == "https" && port == "443" || u.Scheme == "http" && port == "80" {
		host = strings.TrimSuffix(host, ":"+port)
	}
	return u.Scheme + "://" + host
}

// checkURL is check for an address that is still text, such as one that the browser will be sent
// to.
func (t *safeTransport) checkURL(ctx context.Context, address string) error {
	u, err := url.Parse(address)
	if err != nil {
		return fmt.Errorf("%.100q is not an address", address)
	}
	return t.check(ctx, u)
}
