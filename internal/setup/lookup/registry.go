package lookup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/setup/catalog"
	"github.com/talaria-mcp/talaria/internal/setup/serverjson"
)

// Search returns at most limit servers of the registry whose name or description has all the words, and
// whether there may be more. After an error it also returns those that it had found.
//
// A registry matches one text against names only. So it is asked for each word in turn, and the other
// words are checked here.
func Search(ctx context.Context, services config.Services, words []string, limit int) (found []serverjson.Entry, more bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	seen := map[string]bool{}
	for _, word := range words {
		query := url.Values{"search": {word}, "version": {"latest"}, "limit": {"100"}}
		for pages := 1; ; pages++ {
			var page struct {
				Servers  []serverjson.Entry `json:"servers"`
				Metadata struct {
					NextCursor string `json:"nextCursor"`
				} `json:"metadata"`
			}
			if err := request(ctx, services.Registry, "/v0.1/servers?"+query.Encode(), nil, &page); err != nil {
				return found, more, fmt.Errorf("the MCP registry could not be searched: %w", err)
			}
			for _, entry := range page.Servers {
				s := entry.Server
				if seen[s.Name] || !serverjson.IsName(s.Name) || entry.Status() == serverjson.Deleted || !catalog.HasWords(words, s.Name, s.Title, s.Description) {
					continue
				}
				if len(found) == limit {
					return found, true, nil
				}
				seen[s.Name] = true
				found = append(found, entry)
			}
			if page.Metadata.NextCursor == "" {
				break
			}
			if pages == maxPages {
				more = true
				break
			}
			query.Set("cursor", page.Metadata.NextCursor)
		}
	}
	return found, more, nil
}

// Entry returns a server of the registry. reference is its name, with @VERSION for any but the latest
// version. If the registry does not have it, the error wraps [ErrNotFound].
func Entry(ctx context.Context, services config.Services, reference string) (*serverjson.Entry, error) {
	name, version, _ := strings.Cut(reference, "@")
	if !serverjson.IsName(name) || slices.Contains([]string{".", ".."}, version) {
		return nil, ErrNotFound
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var entry serverjson.Entry
	path := "/v0.1/servers/" + url.PathEscape(name) + "/versions/" + url.QueryEscape(cmp.Or(version, "latest"))
	switch err := request(ctx, services.Registry, path, nil, &entry); {
	case err != nil:
		return nil, fmt.Errorf("the MCP registry could not be asked for %s: %w", name, err)
	case entry.Server.Name != name || version != "" && version != "latest" && entry.Server.Version != version:
		return nil, errors.New("the MCP registry answered with another server or version than " + reference + "; check " + services.Registry.Key)
	}
	return &entry, nil
}
