package authserver

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/talaria-mcp/talaria/internal/redact"
)

// Limits on what a client says about itself.
const (
	maxClientNameRunes = 80
	maxClientIDBytes   = 2048
)

// registeredPrefix begins the id of a client that has registered. The rest is its [registration].
const registeredPrefix = "talaria-client."

// clientMetadata is what the server uses of a registration request or of a client's document.
type clientMetadata struct {
	Name         string   `json:"client_name,omitempty"`
	RedirectURIs []string `json:"redirect_uris"`
}

// usable returns the metadata with a name that fits on a line, and with only the redirect URIs that MCP
// allows. The others are left out, so that a client which also lists a scheme of its own can sign in.
func (m clientMetadata) usable() (clientMetadata, *Error) {
	m.Name = redact.OneLine(m.Name, maxClientNameRunes)
	m.RedirectURIs = slices.DeleteFunc(m.RedirectURIs, func(uri string) bool { return parseSecureURL(uri) == nil })
	if len(m.RedirectURIs) == 0 {
		return m, badRequest("invalid_redirect_uri", "the client needs a redirect URI that is https, or http on loopback, without a user or a fragment")
	}
	return m, nil
}

// A registration is the content of a registered client's id. It needs no signature: anyone may
// register any metadata, so an id that a client made up proves no less than one that it was given.
type registration struct {
	clientMetadata
	Nonce string `json:"nonce"` // distinguishes clients that have the same metadata
}

// register answers a request for dynamic client registration (RFC 7591). Every client is registered as
// a public one, whatever it asks for, and the response tells it so.
func register(r *http.Request) (any, *Error) {
	var requested clientMetadata
	if json.NewDecoder(r.Body).Decode(&requested) != nil {
		return nil, badRequest("invalid_client_metadata", fmt.Sprintf("the body must be a client's metadata, as JSON of at most %d bytes", maxRequestBytes))
	}
	metadata, refusal := requested.usable()
	if refusal != nil {
		return nil, refusal
	}
	content, _ := json.Marshal(registration{metadata, rand.Text()}) // Strings always encode.
	id := registeredPrefix + base64.RawURLEncoding.EncodeToString(content)
	if len(id) > maxClientIDBytes {
		return nil, badRequest("invalid_client_metadata", fmt.Sprintf("the name and the redirect URIs do not fit in a client id of %d bytes", maxClientIDBytes))
	}
	return struct {
		clientMetadata
		ID            string   `json:"client_id"`
		IssuedAt      int64    `json:"client_id_issued_at"`
		AuthMethod    string   `json:"token_endpoint_auth_method"`
		GrantTypes    []string `json:"grant_types"`
		ResponseTypes []string `json:"response_types"`
	}{metadata, id, time.Now().Unix(), "none", []string{codeGrant, refreshGrant}, []string{"code"}}, nil
}

// registeredClient returns the metadata in the id of a registered client.
func registeredClient(id string) (clientMetadata, *Error) {
	encoded, hasPrefix := strings.CutPrefix(id, registeredPrefix)
	content, err := base64.RawURLEncoding.DecodeString(encoded)
	var r registration
	if !hasPrefix || len(id) > maxClientIDBytes || err != nil || json.Unmarshal(content, &r) != nil {
		return clientMetadata{}, badRequest("invalid_client", "the client_id is neither registered here nor the https URL of a client's metadata document")
	}
	return r.usable()
}
