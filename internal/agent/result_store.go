package agent

import (
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/talaria-mcp/talaria/internal/wire"
)

// The model calls this tool to read the rest of a truncated result. The agent answers it
// without the hub.
const (
	readResultTool       = "talaria_read_result"
	readResultDefinition = `{"name":"` + readResultTool + `","description":"Read on in a tool's result that was cut.",` +
		`"inputSchema":{"type":"object","required":["id","offset"],"properties":{` +
		`"id":{"type":"integer","description":"As the mark of the cut gave it"},"offset":{"type":"integer","description":"How many characters to skip"}}}}`
)

// A resultStore keeps the full text of the results that were truncated. It is safe for
// concurrent use, and its zero value is empty.
type resultStore struct {
	mu    sync.Mutex // guards the fields below
	texts []string   // the text with id n is at n-1, and is "" once it has been dropped
	size  int        // the total bytes in texts
}

func (r *resultStore) hasResults() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.texts) > 0
}

func (r *resultStore) clear() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.texts, r.size = nil, 0
}

// add stores a text and returns its id. It drops the oldest texts to stay within
// maxStoredBytes.
func (r *resultStore) add(text string) (id int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.size += len(text)
	for i := 0; i < len(r.texts) && r.size > maxStoredBytes; i++ {
		r.size -= len(r.texts[i])
		r.texts[i] = ""
	}
	r.texts = append(r.texts, text)
	return len(r.texts)
}

// read answers a call of readResultTool.
func (r *resultStore) read(arguments wire.Object) output {
	number := func(name string) int {
		// Models sometimes quote a number. Anything that is not a number counts as 0.
		n, _ := strconv.Atoi(strings.Trim(string(arguments.Get(name)), `"`))
		return max(n, 0)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	id, offset := number("id"), number("offset")
	if id < 1 || id > len(r.texts) || r.texts[id-1] == "" {
		return failuref("No result with that id is kept. Call its tool again if you need it.")
	}
	_, rest := cutAfter(r.texts[id-1], offset)
	if rest == "" {
		return failuref("That result has only %d characters.", utf8.RuneCountInString(r.texts[id-1]))
	}
	return output{Content: Content{Text: rest}, storedID: id, offset: offset}
}
