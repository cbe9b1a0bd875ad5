package authserver

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/talaria-mcp/talaria/internal/wire"
)

// Limits on clients' metadata documents.
const (
	maxDocumentBytes    = 16 << 10 // for the body, and again for the headers
	documentTimeout     = 5 * time.Second
	maxAnonymousFetches = 8 // at a time
	maxCachedDocuments  = 256
	maxDocumentAge      = 10 * time.Minute
)

var errNotPublic = errors.New("the address is not public")

// documents fetches and caches client ID metadata documents. It is safe for concurrent use.
type documents struct {
	client *http.Client
	// anonymous has an element for each fetch in progress that no token's holder has asked for.
	anonymous chan struct{}

	mu    sync.Mutex // guards cache
	cache map[string]cachedDocument
}

type cachedDocument struct {
	clientMetadata
	expires time.Time
}

// newDocuments returns a value that connects only to the addresses that mayDial accepts. That check
// comes after the name has been resolved, so DNS can't get around it. No proxy is used, because the
// check would then see only the proxy's address.
func newDocuments(mayDial func(netip.Addr) bool) *documents {
	dialer := &net.Dialer{Timeout: documentTimeout, Control: func(_, address string, _ syscall.RawConn) error {
		target, err := netip.ParseAddrPort(address)
		if err != nil || !mayDial(target.Addr()) {
			return errNotPublic
		}
		return nil
	}}
	return &documents{
		client: &http.Client{
			Transport: &http.Transport{
				DialContext: dialer.DialContext, DisableKeepAlives: true,
				TLSHandshakeTimeout: documentTimeout, MaxResponseHeaderBytes: maxDocumentBytes,
			},
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
			Timeout:       documentTimeout,
		},
		anonymous: make(chan struct{}, maxAnonymousFetches),
		cache:     map[string]cachedDocument{},
	}
}

// parseDocumentURL returns a client id as a URL, or nil if it can't be that of a document.
func parseDocumentURL(id string) *url.URL {
	address := parseSecureURL(id)
	if address == nil || address.Scheme != "https" || len(address.Path) < 2 {
		return nil
	}
	segments := strings.Split(address.Path, "/")
	if slices.Contains(segments, ".") || slices.Contains(segments, "..") {
		return nil
	}
	return address
}

// getAnonymously is like [documents.get], but returns nil without an error if it would have to fetch
// the document while too many such fetches are in progress.
func (d *documents) getAnonymously(ctx context.Context, id string) (*clientMetadata, error) {
	select {
	case d.anonymous <- struct{}{}:
		defer func() { <-d.anonymous }()
		// The fetch keeps its place after the browser has left, because a connection attempt would go on.
		return d.get(context.WithoutCancel(ctx), id)
	default:
		return d.cached(id), nil
	}
}

// get returns the metadata in the document whose URL is id.
func (d *documents) get(ctx context.Context, id string) (*clientMetadata, error) {
	metadata := d.cached(id)
	if metadata != nil {
		return metadata, nil
	}
	document, err := d.fetch(ctx, id)
	if err != nil {
		return nil, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.cache) >= maxCachedDocuments {
		clear(d.cache)
	}
	d.cache[id] = document
	return &document.clientMetadata, nil
}

// cached returns the metadata of a document that is still fresh, or nil.
func (d *documents) cached(id string) *clientMetadata {
	d.mu.Lock()
	defer d.mu.Unlock()
	document := d.cache[id]
	if time.Now().Before(document.expires) {
		return &document.clientMetadata
	}
	return nil
}

// fetch requests and validates a document. If there was no response, its error is a [*url.Error].
func (d *documents) fetch(ctx context.Context, id string) (cachedDocument, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, id, nil)
	if err != nil {
		return cachedDocument{}, err
	}
	request.Header.Set("Accept", "application/json")
	request.Header.Set("User-Agent", "talaria/"+wire.ProductVersion())
	response, err := d.client.Do(request)
	if err != nil {
		return cachedDocument{}, err
	}
	defer response.Body.Close()
	var document struct {
		clientMetadata
		ID          string   `json:"client_id"`
		AuthMethod  string   `json:"token_endpoint_auth_method"`
		AuthMethods []string `json:"token_endpoint_auth_methods_supported"`
	}
	switch {
	case response.StatusCode != http.StatusOK:
		return cachedDocument{}, fmt.Errorf("its server answered with status %d", response.StatusCode)
	case json.NewDecoder(http.MaxBytesReader(nil, response.Body, maxDocumentBytes)).Decode(&document) != nil:
		return cachedDocument{}, fmt.Errorf("it is not a client's metadata, as JSON of at most %d bytes", maxDocumentBytes)
	case document.ID != id:
		return cachedDocument{}, errors.New("its client_id differs from its URL")
	case strings.TrimSpace(document.Name) == "":
		return cachedDocument{}, errors.New("it has no client_name")
	case document.AuthMethod != "" && document.AuthMethod != "none" && !slices.Contains(document.AuthMethods, "none"):
		return cachedDocument{}, errors.New("its token_endpoint_auth_method is not none, which is the only one that this gateway supports")
	}
	metadata, refusal := document.usable()
	if refusal != nil {
		return cachedDocument{}, refusal
	}
	return cachedDocument{metadata, time.Now().Add(cacheLifetime(response.Header))}, nil
}

// cacheLifetime returns how long a response may be used, by its Cache-Control header.
func cacheLifetime(header http.Header) time.Duration {
	lifetime := maxDocumentAge
	for directive := range strings.SplitSeq(strings.ToLower(strings.Join(header.Values("Cache-Control"), ",")), ",") {
		name, value, _ := strings.Cut(strings.TrimSpace(directive), "=")
		switch name {
		case "no-store", "no-cache":
			return 0
		case "max-age":
			seconds, _ := strconv.ParseUint(value, 10, 31) // An invalid value counts as zero, and a huge one as the greatest.
			lifetime = min(lifetime, time.Duration(seconds)*time.Second)
		}
	}
	return lifetime
}
