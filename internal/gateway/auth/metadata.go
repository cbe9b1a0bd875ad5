package auth

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/config"
)

// MetadataPath is where protected-resource metadata is served, both with and without the resource's
// own path after it.
const MetadataPath = "/.well-known/oauth-protected-resource"

// ServeMetadata serves the protected-resource metadata (RFC 9728), which names the issuers whose
// tokens the gateway accepts. It needs no credentials.
func (g *Gate) ServeMetadata(w http.ResponseWriter, r *http.Request) {
	settings := g.options.Config().HTTP
	if len(issuersOf(settings)) == 0 || settings.Off != "" || g.options.NoAuth {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Access-Control-Allow-Origin", "*")
	// Encoding fails only if the client has disconnected.
	_ = json.NewEncoder(w).Encode(struct {
		Resource string   `json:"resource"`
		Name     string   `json:"resource_name"`
		Issuers  []string `json:"authorization_servers"`
		Scopes   []string `json:"scopes_supported,omitempty"`
		Methods  []string `json:"bearer_methods_supported"`
	}{settings.PublicURL.String(), "Talaria", issuersOf(settings), settings.OIDC.AdvertisedScopes, []string{"header"}})
}

// challengeParams returns the parameters of a WWW-Authenticate challenge that show a client how to
// get a token.
func challengeParams(settings config.HTTP) string {
	metadata := *settings.PublicURL
	metadata.Path, metadata.RawPath = MetadataPath+strings.TrimSuffix(metadata.Path, "/"), ""
	text := fmt.Sprintf(", resource_metadata=%q", metadata.String())
	scopes := settings.OIDC.AdvertisedScopes
	if len(scopes) > 0 {
		text += fmt.Sprintf(", scope=%q", strings.Join(scopes, " "))
	}
	return text
}

// issuersOf returns the authorization servers at which a client can get a token, the gateway's own first.
func issuersOf(settings config.HTTP) []string {
	return slices.DeleteFunc([]string{settings.SignIn.Issuer, settings.OIDC.Issuer}, func(issuer string) bool { return issuer == "" })
}
