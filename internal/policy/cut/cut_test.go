package cut

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

func read(s *Store, owner string, id, offset int) (string, error) {
	r, err := s.Read(owner, fmt.Appendf(nil, `{"id":%d,"offset":"%d"}`, id, offset))
	return r.Rest, err
}

func TestOnlyItsOwnerReadsAText(t *testing.T) {
	var s Store
	id := s.Add(Kept{Owner: "ann", Text: "größer"})
	if rest, err := read(&s, "ann", id, 3); rest != "ßer" || err != nil {
		t.Errorf("got %q and %v", rest, err)
	}
	if _, err := read(&s, "ann", id, 6); err == nil || !strings.Contains(err.Error(), "only 6 characters") {
		t.Errorf("past the end, got %v", err)
	}
	if _, err := read(&s, "bob", id, 0); !errors.Is(err, ErrNotKept) {
		t.Errorf("another owner got %v", err)
	}
}

func TestWhoeverStoresTheMostLosesTheirOldestText(t *testing.T) {
	var s Store
	small := s.Add(Kept{Owner: "ann", Text: "small"})
	large := Kept{Owner: "bob", Text: strings.Repeat("x", maxStoredBytes/2-5)}
	ids := []int{s.Add(large), s.Add(large), s.Add(large)}
	for range maxStoredTexts - 3 {
		s.Add(Kept{Owner: "eve"})
	}
	for i, wantKept := range []bool{false, true, true} {
		if _, err := read(&s, "bob", ids[i], 0); (err == nil) != wantKept {
			t.Errorf("large text %d: got %v", i, err)
		}
	}
	s.Add(Kept{Owner: "eve"})
	if _, err := read(&s, "ann", small, 0); err != nil || len(s.texts) != maxStoredTexts {
		t.Errorf("got %v and %d texts", err, len(s.texts))
	}
}
