package registry

import "github.com/talaria-mcp/talaria/internal/config"

// markApprovals finds the tools whose calls wait for a person.
func (b *builder) markApprovals(src *source) {
	approve := newPatternFilter(b, src, "approve", src.Config.Approve)
	for _, e := range src.entries[Tool] {
		matched := approve.matching(e.Item.Name)
		for _, i := range matched {
			approve.used[i] = true
		}
		e.NeedsApproval = len(matched) > 0 || isUntrustedWrite(src.Config, e.Item)
	}
	approve.reportUnused()
}

func isUntrustedWrite(server *config.Server, tool *Item) bool {
	return server.Untrusted && !tool.ReadOnly()
}

// ErrApprovalOutdated is a call that needs another approval than the one it has, if any.
func ErrApprovalOutdated() error {
	return &Failure{Text: "The call did not run. The tool or its settings changed while it waited, so it needs a new approval; call it again to ask.", Unapproved: true}
}
