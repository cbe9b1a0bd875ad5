package lookup

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/setup/packages"
)

// A Screening says that OSV knows of no malware in a package, or why it could not be asked.
type Screening struct {
	Asked  bool   `json:"asked"`
	Reason string `json:"reason,omitempty"`
}

type osvQuery struct {
	Package   osvPackage `json:"package"`
	Version   string     `json:"version,omitempty"`
	PageToken string     `json:"page_token,omitempty"`
}

type osvPackage struct {
	Name      string             `json:"name"`
	Ecosystem packages.Ecosystem `json:"ecosystem"`
}

type osvRecord struct {
	ID        string   `json:"id"`
	Aliases   []string `json:"aliases"`
	Summary   string   `json:"summary"`
	Withdrawn string   `json:"withdrawn"`
}

// isMalware distinguishes reports of malicious packages from those of ordinary vulnerabilities.
func (r osvRecord) isMalware() bool {
	isMalwareID := func(id string) bool { return strings.HasPrefix(id, "MAL-") }
	return r.Withdrawn == "" && (isMalwareID(r.ID) || slices.ContainsFunc(r.Aliases, isMalwareID))
}

var pypiSeparators = regexp.MustCompile(`[-_.]+`)

// Screen asks OSV about a package, or about all its versions if it has none. It returns an error if the
// package is known malware or ctx is cancelled. An OSV that can't be asked is not an error.
func Screen(ctx context.Context, services config.Services, p packages.Package) (Screening, error) {
	limited, cancel := context.WithTimeout(ctx, osvTimeout)
	defer cancel()
	query := osvQuery{Package: osvPackage{p.Name, p.Ecosystem}, Version: p.Version}
	if p.Ecosystem == packages.PyPI {
		// PyPI takes several spellings for one project, and OSV's records use the normalized one.
		query.Package.Name = pypiSeparators.ReplaceAllString(strings.ToLower(p.Name), "-")
	}
	for range maxPages {
		var page struct {
			Vulns []osvRecord `json:"vulns"`
			Next  string      `json:"next_page_token"`
		}
		if err := request(limited, services.OSV, "", query, &page); err != nil {
			return Screening{Reason: err.Error()}, ctx.Err()
		}
		if i := slices.IndexFunc(page.Vulns, osvRecord.isMalware); i >= 0 {
			return Screening{Asked: true}, malwareError(p, page.Vulns[i])
		}
		if page.Next == "" {
			return Screening{Asked: true}, nil
		}
		query.PageToken = page.Next
	}
	return Screening{Reason: fmt.Sprintf("its answer has more than %d pages", maxPages)}, nil
}

func malwareError(p packages.Package, r osvRecord) error {
	message := fmt.Sprintf("OSV lists %s as malware, so it was not started and nothing was changed; see %s on osv.dev (%s)",
		p, redact.OneLine(r.ID, 40), redact.OneLine(r.Summary, 120))
	if p.Version == "" {
		message += "; if only other versions are affected, name an exact one"
	}
	return errors.New(message)
}
