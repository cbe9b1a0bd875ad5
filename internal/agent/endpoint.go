package agent

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/sjson"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// Limits on a provider's response.
const (
	maxResponseBytes = 64 << 20
	maxErrorBytes    = 64 << 10
	// idleTimeout is long because a local model may have to be loaded first.
	idleTimeout = 10 * time.Minute
)

// ErrCutOff reports a stream that ended before the model's message did.
var ErrCutOff = errors.New("the reply broke off before its end")

// ErrNoStream reports a successful response that held no event, such as one JSON object or a web page.
var ErrNoStream = errors.New("its reply held no server-sent event")

// An Endpoint is the HTTP side that the API adapters share. It posts a JSON
// request, and reads the reply as server-sent events.
type Endpoint struct {
	baseURL, path string
	header        http.Header
	extraBody     map[string]any
}

// NewEndpoint returns the endpoint at path below the model's base URL. The header
// holds what the API requires, and the user's own headers replace its values.
func NewEndpoint(m config.Model, path string, header http.Header) *Endpoint {
	header.Set("Content-Type", "application/json")
	header.Set("Accept", "application/json")
	header.Set("User-Agent", "talaria/"+wire.ProductVersion())
	for name, value := range m.Headers {
		header.Set(name, value)
	}
	return &Endpoint{baseURL: m.BaseURL, path: path, header: header, extraBody: m.ExtraBody}
}

// BearerHeader returns the header that carries an API key as a bearer token. It is empty for an empty key.
func BearerHeader(key string) http.Header {
	if key == "" {
		return http.Header{}
	}
	return http.Header{"Authorization": {"Bearer " + key}}
}

// Stream posts body as JSON, and passes the data of each event to handle until the
// stream ends or handle reports that it is done. A refusal is an [*APIError].
func (e *Endpoint) Stream(ctx context.Context, body any, handle func(event wire.Object) (done bool, err error)) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	idle := time.AfterFunc(idleTimeout, func() { cancel(fmt.Errorf("it sent nothing for %v", idleTimeout)) })
	defer idle.Stop()

	request, err := e.newRequest(ctx, body)
	if err != nil {
		return err
	}
	// A redirect is not followed, because it could take the key to another host.
	client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		return errorOfResponse(response)
	}
	return readEvents(&limitedBody{body: response.Body, idle: idle}, handle)
}

// newRequest builds the POST request, with the members of the user's extra_body added to body.
func (e *Endpoint) newRequest(ctx context.Context, body any) (*http.Request, error) {
	address, err := url.JoinPath(e.baseURL, e.path)
	if err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(body)
	if err != nil {
		return nil, err
	}
	// A key may be a path, such as "reasoning.effort" or "system.0.cache_control".
	for _, path := range slices.Sorted(maps.Keys(e.extraBody)) {
		encoded, err = sjson.SetBytes(encoded, path, e.extraBody[path])
		if err != nil {
			return nil, fmt.Errorf("extra_body.%s: %w", path, err)
		}
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(encoded))
	if err != nil {
		return nil, err
	}
	request.Header = e.header.Clone()
	return request, nil
}

// readEvents passes the JSON data of each event to handle. An error event ends the stream with
// an [*APIError].
func readEvents(body io.Reader, handle func(wire.Object) (bool, error)) error {
	events := wire.NewEventReader(body, maxResponseBytes)
	for count := 0; ; count++ {
		event, err := events.Next()
		switch {
		case errors.Is(err, io.EOF) && count == 0:
			return ErrNoStream
		case errors.Is(err, io.EOF), bytes.HasPrefix(event.Data, []byte("[DONE]")):
			return nil
		case err != nil:
			return err
		case event.Name == "error":
			return ParseError(event.Data)
		case event.Name == "ping" || !wire.IsObject(event.Data): // Proxies send words to keep a stream open.
			continue
		case !json.Valid(event.Data):
			return errors.New("its reply held an event that is not JSON")
		}
		data := wire.Fields(event.Data)
		if data.Get("error") != nil || data.Text("type") == "error" {
			return ParseError(event.Data)
		}
		if done, err := handle(data); done || err != nil {
			return err
		}
	}
}

// A limitedBody fails after maxResponseBytes, and restarts the idle timer on each read.
type limitedBody struct {
	body io.Reader
	idle *time.Timer
	read int
}

func (b *limitedBody) Read(p []byte) (int, error) {
	n, err := b.body.Read(p)
	b.idle.Reset(idleTimeout)
	b.read += n
	if b.read > maxResponseBytes {
		return 0, fmt.Errorf("its reply is larger than %d MiB", maxResponseBytes>>20)
	}
	return n, err
}

// Int returns a numeric member of an event, or 0 if there is none. Some compatible
// endpoints write a count as a string or with a fraction.
func Int(event wire.Object, name string) int64 {
	n, _ := strconv.ParseFloat(strings.Trim(string(event.Get(name)), `"`), 64) // It is 0 after an error.
	return int64(n)
}
