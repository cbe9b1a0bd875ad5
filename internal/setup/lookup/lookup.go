// Package lookup asks the services of talaria.services: the MCP registry for servers, npm and PyPI for
// versions, and OSV for known malware. It sends no credential but one that is in a service's address.
package lookup

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// Each of these has a row in docs/limits.md.
const (
	maxReplyBytes = 16 << 20
	maxPages      = 10
	timeout       = 30 * time.Second // for one question, with all its pages
	osvTimeout    = 8 * time.Second  // shorter, because an installation without a network waits for it
)

// ErrNotFound is wrapped by the error for an answer with the status 404.
var ErrNotFound = errors.New("404 Not Found")

// request sends one request, and decodes its answer into reply. If body is not nil, it is posted as JSON.
func request(ctx context.Context, service config.Service, path string, body, reply any) error {
	if service.Off != "" {
		return errors.New(service.Off)
	}
	err := exchange(ctx, service.URL+path, body, reply)
	if withAddress, ok := errors.AsType[*url.Error](err); ok {
		err = withAddress.Err // The address may hold a credential.
	}
	if errors.Is(err, context.DeadlineExceeded) {
		err = errors.New("it did not answer in time")
	}
	if err != nil {
		return fmt.Errorf("%w; check the network and %s", err, service.Key)
	}
	return nil
}

func exchange(ctx context.Context, address string, body, reply any) (err error) {
	method, payload := http.MethodGet, []byte(nil)
	if body != nil {
		method = http.MethodPost
		payload, err = json.Marshal(body)
		if err != nil {
			return err
		}
	}
	req, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(payload))
	if err != nil {
		return err
	}
	req.Header.Set("User-Agent", "talaria/"+wire.ProductVersion())
	req.Header.Set("Accept", "application/json")
	if body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	response, err := (&http.Client{CheckRedirect: stayOnOrigin}).Do(req)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusNotFound {
		return fmt.Errorf("it answered %w", ErrNotFound)
	} else if response.StatusCode != http.StatusOK {
		return fmt.Errorf("it answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	data, err := io.ReadAll(io.LimitReader(response.Body, maxReplyBytes+1))
	switch {
	case err != nil:
		return err
	case len(data) > maxReplyBytes:
		return fmt.Errorf("its answer is larger than %d MiB", maxReplyBytes>>20)
	case !bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")) || json.Unmarshal(data, reply) != nil:
		return errors.New("its answer is not the JSON that its API describes")
	case wire.Lookup(bytes.TrimSpace(data), "error") != nil:
		// A proxy may send this with the status 200, and it must not pass for an empty answer.
		return errors.New("it answered with an error")
	}
	return nil
}

// stayOnOrigin follows a redirect only within the address that the user configured.
func stayOnOrigin(next *http.Request, via []*http.Request) error {
	if first := via[0].URL; len(via) > 5 || next.URL.Scheme != first.Scheme || next.URL.Host != first.Host {
		return http.ErrUseLastResponse
	}
	return nil
}
