package redact

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestManySecretsAreFoundLikeAFew(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	text := func(length int) string {
		letters := make([]byte, length)
		for i := range letters {
			letters[i] = "ab- "[random.IntN(4)]
		}
		return string(letters)
	}
	for range 20 {
		var forms []string
		for range 2 * manyForms {
			forms = append(forms, text(minSecretLen+random.IntN(8)))
		}
		slices.Sort(forms)
		forms = slices.Compact(forms)
		s := text(50) + forms[0] + text(200) + forms[len(forms)-1]
		got, want := []byte(s), []byte(s)
		for _, found := range appendSortedMatches(nil, s, forms) {
			copy(got[found.start:], strings.Repeat("#", found.end-found.start))
		}
		for _, form := range forms {
			for i := range len(s) {
				if strings.HasPrefix(s[i:], form) && (len(form) >= minEmbeddedLen || isWholeWord(s, i, i+len(form))) {
					copy(want[i:], strings.Repeat("#", len(form)))
				}
			}
		}
		if string(got) != string(want) {
			t.Fatalf("got\n%s, want\n%s", got, want)
		}
	}

	var secrets []string
	for i := range manyForms {
		secrets = append(secrets, fmt.Sprintf("hunter/%d/x", i))
	}
	if got := New(secrets).String("a hunter/17/x b hunter%2F200%2Fx"); got != "a "+Mask+" b "+Mask {
		t.Errorf("got %q", got)
	}
}
