package registry

// markApprovals sets NeedsApproval on the tools that match the server's approve patterns. On an
// untrusted server, it also sets it on every tool that is not marked read-only.
func (b *builder) markApprovals(src *source) {
	approve := newPatternFilter(b, src, "approve", src.Config.Approve)
	for _, e := range src.entries[Tool] {
		matched := approve.matching(e.Item.Name)
		for _, i := range matched {
			approve.used[i] = true
		}
		e.NeedsApproval = len(matched) > 0 || src.Config.Untrusted && !e.Item.ReadOnly()
	}
	approve.reportUnused()
}

// ErrApprovalOutdated returns the error for a call that needs a new approval, because its tool or the
// tool's settings changed while it waited.
func ErrApprovalOutdated() error {
	return &Failure{Text: "The call did not run. The tool or its settings changed while it waited, so it needs a new approval; call it again to ask.", Unapproved: true}
}
