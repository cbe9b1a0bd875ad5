package lookup

import (
	"context"
	"errors"
	"fmt"
	"net/url"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/setup/packages"
)

// ErrOwnIndex is the error of [Latest] for a package that does not come from the configured registry.
var ErrOwnIndex = errors.New("its entry names a package registry of its own, which Talaria does not ask")

// Latest returns the version that npm or PyPI gives as a package's latest.
func Latest(ctx context.Context, services config.Services, use packages.Use) (string, error) {
	if use.OwnIndex {
		return "", ErrOwnIndex
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	type release struct {
		Version string `json:"version"`
	}
	var latest release
	var err error
	if use.Ecosystem == packages.NPM {
		err = request(ctx, services.NPM, "/"+url.PathEscape(use.Name)+"/latest", nil, &latest)
	} else {
		project := struct {
			Info *release `json:"info"`
		}{&latest}
		err = request(ctx, services.PyPI, "/pypi/"+url.PathEscape(use.Name)+"/json", nil, &project)
	}
	switch {
	case errors.Is(err, ErrNotFound):
		return "", fmt.Errorf("%s has no package %s", use.Ecosystem, use.Name)
	case err != nil:
		return "", fmt.Errorf("%s could not be asked about %s: %w", use.Ecosystem, use.Name, err)
	case !use.Ecosystem.IsVersion(latest.Version):
		return "", fmt.Errorf("%s gives %.40q as the latest version of %s, which is not a version", use.Ecosystem, latest.Version, use.Name)
	}
	return latest.Version, nil
}
