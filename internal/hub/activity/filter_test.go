package activity

import "testing"

func TestAToolIsFoundByEachOfItsNames(t *testing.T) {
	record := Record{Server: "git-hub", Tool: "get-issue"}
	for glob, want := range map[string]bool{
		"get-issue": true, "get*": true, "git-hub:get-issue": true, "*:get*": true, "mcp_git_hub_get_issue": true, "mcp_git_hub_*": true,
		"git*": false, "m*": false, "other:get-issue": false, "mcp_other_get_issue": false,
	} {
		if got := (Filter{Tool: glob}).matchesRecord(record); got != want {
			t.Errorf("%s: got %v, want %v", glob, got, want)
		}
	}
}

func TestACallerIsFoundByItsTokensName(t *testing.T) {
	for caller, want := range map[string]bool{
		"token:ci:ab12": true, "token:ci": true, "ci": true,
		"token:ci:cd34": false, "c": false, "token": false, "ab12": false,
	} {
		if got := (Filter{Caller: caller}).matchesRecord(Record{Caller: "token:ci:ab12"}); got != want {
			t.Errorf("%s: got %t", caller, got)
		}
	}
}
