package setup

import (
	"context"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// detectTimeout limits all the requests of [RequiresOAuth] together.
const detectTimeout = 10 * time.Second

// IsAnonymous reports whether d defines a remote server without any credentials.
func (d Definition) IsAnonymous() bool {
	for name, value := range d.Headers {
		if strings.EqualFold(name, "Authorization") || len(config.References(value)) > 0 {
			return false
		}
	}
	return d.URL != "" && d.OAuth == nil && len(config.References(d.URL)) == 0 && len(d.LiteralSecrets()) == 0
}

// RequiresOAuth reports whether a remote server refuses a request without credentials and says
// where to sign in. It contacts only the server's own origin.
func RequiresOAuth(ctx context.Context, server config.Connection) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, detectTimeout)
	defer cancel()
	client := &http.Client{CheckRedirect: func(next *http.Request, via []*http.Request) error {
		if first := via[0].URL; len(via) > 5 || next.URL.Scheme != first.Scheme || next.URL.Host != first.Host {
			return http.ErrUseLastResponse
		}
		return nil
	}}
	send := func(method, address, body string) (status int, header http.Header, err error) {
		request, err := http.NewRequestWithContext(ctx, method, address, strings.NewReader(body))
		if err != nil {
			return 0, nil, err
		}
		request.Close = true
		request.Header.Set("Content-Type", "application/json")
		request.Header.Set("Accept", "application/json, text/event-stream")
		request.Header.Set("User-Agent", "talaria/"+wire.ProductVersion())
		response, err := client.Do(request)
		if err != nil {
			return 0, nil, err
		}
		response.Body.Close()
		return response.StatusCode, response.Header, nil
	}

	status, header, err := send(http.MethodPost, server.URL, `{"jsonrpc":"2.0","id":1,"method":"ping"}`)
	if err == nil && (status == http.StatusNotFound || status == http.StatusMethodNotAllowed) {
		status, header, err = send(http.MethodGet, server.URL, "") // A legacy SSE server accepts only GET.
	}
	if err != nil || status != http.StatusUnauthorized {
		return false, err
	}
	if strings.Contains(strings.Join(header.Values("WWW-Authenticate"), ","), "resource_metadata") {
		return true, nil
	}
	// A server that expects an API key answers 401 too, but publishes no OAuth metadata.
	u, err := url.Parse(server.URL)
	if err != nil {
		return false, err
	}
	for _, name := range []string{"oauth-protected-resource" + u.EscapedPath(), "oauth-protected-resource", "oauth-authorization-server"} {
		status, header, err := send(http.MethodGet, u.Scheme+"://"+u.Host+"/.well-known/"+name, "")
		if err != nil || status == http.StatusOK && strings.Contains(header.Get("Content-Type"), "json") {
			return err == nil, err
		}
	}
	return false, nil
}
