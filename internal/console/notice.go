package console

import (
	"crypto/rand"
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"
)

// A notice is a message about the outcome of an action.
type notice struct {
	Text string
	Bad  bool
}

// errorNotice returns a notice with the error's text, capitalised.
func errorNotice(err error) *notice {
	text := err.Error()
	first, size := utf8.DecodeRuneInString(text)
	return &notice{string(unicode.ToUpper(first)) + text[size:], true}
}

const (
	// noticeParameter is the query parameter by which an action's redirect names its notice.
	noticeParameter = "notice"
	maxNotices      = 32
)

// notices holds a session's notices between an action and the page that it redirects to. Each has an
// id that only the redirect carries, so another tab of the session can't take it. The zero value is
// ready to use, and it is safe for concurrent use.
type notices struct {
	mu      sync.Mutex      // guards pending
	pending []pendingNotice // the oldest first
}

type pendingNotice struct {
	notice
	id string
}

// attach stores n, and returns the address of page with n's id added. If there are maxNotices
// already, the oldest is dropped.
func (s *notices) attach(page string, n notice) string {
	id := rand.Text()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pending = keepLast(append(s.pending, pendingNotice{n, id}), maxNotices)
	if strings.Contains(page, "?") {
		return page + "&" + noticeParameter + "=" + id
	}
	return page + "?" + noticeParameter + "=" + id
}

// take removes and returns the notice with that id. It returns the zero notice if there is none.
func (s *notices) take(id string) notice {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.IndexFunc(s.pending, func(p pendingNotice) bool { return p.id == id })
	if i < 0 {
		return notice{}
	}
	n := s.pending[i].notice
	s.pending = slices.Delete(s.pending, i, i+1)
	return n
}

// keepLast removes all but the last n items of list.
func keepLast[T any](list []T, n int) []T { return slices.Delete(list, 0, max(0, len(list)-n)) }
