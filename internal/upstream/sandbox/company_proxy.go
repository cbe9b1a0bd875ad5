package sandbox

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/config"
)

// A companyProxy holds the values of HTTP_PROXY, HTTPS_PROXY and NO_PROXY, by their names in upper case.
// [http.ProxyFromEnvironment] can't be used, because each server and each client may have its own.
type companyProxy map[string]string

func newCompanyProxy(env []string) companyProxy {
	c := companyProxy{}
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		name = strings.ToUpper(name)
		if strings.HasSuffix(name, "_PROXY") {
			c[name] = value
		}
	}
	return c
}

// urlFor returns the proxy through which a target is reached, or nil.
func (c companyProxy) urlFor(scheme string, target config.HostPattern) (*url.URL, error) {
	name := strings.ToUpper(scheme) + "_PROXY"
	address := c[name]
	if address == "" || c.bypasses(target) {
		return nil, nil
	}
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" {
		// The confined process reads this error, so it must not quote the address and its password.
		return nil, fmt.Errorf("%s is not an http:// or https:// address", name)
	}
	return u, nil
}

// bypasses reports whether NO_PROXY names a target, by domain, address or range.
func (c companyProxy) bypasses(target config.HostPattern) bool {
	address, _ := netip.ParseAddr(target.Host) // No range holds the zero address of a name.
	return slices.ContainsFunc(strings.Fields(strings.ReplaceAll(c["NO_PROXY"], ",", " ")), func(entry string) bool {
		if prefix, err := netip.ParsePrefix(entry); err == nil {
			return prefix.Contains(address)
		}
		p, ok := config.ParseHostPattern(strings.TrimLeft(entry, "*."))
		isNamed := ok && strings.HasSuffix("."+target.Host, "."+p.Host) && (p.Port == 0 || p.Port == target.Port)
		return isNamed || entry == "*" || entry == target.Host
	})
}

func (r *router) dialCompanyProxy(ctx context.Context, via *url.URL) (net.Conn, error) {
	conn, err := r.dial(ctx, "tcp", net.JoinHostPort(via.Hostname(), cmp.Or(via.Port(), via.Scheme)))
	if err != nil {
		return nil, fmt.Errorf("the company's proxy: %w", err)
	}
	if via.Scheme == "https" {
		conn = tls.Client(conn, &tls.Config{ServerName: via.Hostname()})
	}
	return conn, nil
}

// authorize adds the credentials of a proxy's URL to a request for that proxy.
func authorize(request *http.Request, via *url.URL) {
	if via.User != nil {
		password, _ := via.User.Password()
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(via.User.Username()+":"+password)))
	}
}

// requestTunnel asks the proxy at the other end of conn to join it to a target.
func requestTunnel(ctx context.Context, conn net.Conn, via *url.URL, target string) error {
	ctx, cancel := context.WithTimeout(ctx, setupTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: target}, Host: target, Header: http.Header{}}
	authorize(request, via)
	if err := request.Write(conn); err != nil {
		return fmt.Errorf("the company's proxy: %w", err)
	}
	//nolint:bodyclose // The body of this response is the tunnel, which the caller closes.
	response, err := http.ReadResponse(bufio.NewReader(byteReader{io.LimitReader(conn, maxHeaderBytes)}), request)
	if err != nil {
		return fmt.Errorf("the company's proxy: %w", err)
	}
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("the company's proxy answered with HTTP %d", response.StatusCode)
	}
	return nil
}

// A byteReader reads one byte at a time, so that a buffer around it takes nothing that follows a header.
type byteReader struct{ io.Reader }

func (r byteReader) Read(b []byte) (int, error) { return r.Reader.Read(b[:min(len(b), 1)]) }
