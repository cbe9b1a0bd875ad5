package proc

import "testing"

func TestDistantDescendantsDieWithTheirOwner(t *testing.T) {
	t.Parallel()
	for name, roles := range map[string][]string{
		"orphaned in a new session": {"gateway", "setsid", "orphan", "deaf"},
		"unmarked in a new session": {"gateway", "unmarked", "setsid", "deaf"},
		"unmarked and orphaned":     {"gateway", "unmarked", "setpgid", "orphan", "deaf"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			killedOwner(t, 3, roles...)
		})
	}
}

func TestNestedOwnersDieTogether(t *testing.T) {
	t.Parallel()
	killedOwner(t, 5, "gateway", "gateway", "setsid", "orphan", "deaf")
}

func TestChildDiesWithItsOwnerWithoutAShell(t *testing.T) {
	t.Parallel()
	killedOwner(t, 1, "shell-less", "deaf")
}
