package yamledit

import "testing"

func TestSetItemKeepsTheRestOfTheList(t *testing.T) {
	for before, want := range map[string]string{
		"a: [x,  'old', z] # c\n":            "a: [x,  '@new', z] # c\n",
		"a:\n- x # c\n- old # d\n# e\n- z\n": "a:\n- x # c\n- \"@new\" # d\n# e\n- z\n",
		"a: &l [x, old]\nb: *l\n":            "",
		"a: old\n":                           "",
	} {
		d, err := Parse(before)
		if err != nil {
			t.Fatal(err)
		}
		err = d.SetItem([]string{"a"}, 1, "@new")
		if want == "" && (err == nil || d.String() != before) || want != "" && d.String() != want {
			t.Errorf("%q gives %q and %v, want %q", before, d, err, want)
		}
	}
}
