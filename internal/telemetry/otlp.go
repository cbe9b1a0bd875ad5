package telemetry

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdk "go.opentelemetry.io/otel/sdk/trace"

	"github.com/talaria-mcp/talaria/internal/config"
)

const (
	instrumentationName = "talaria"
	exportTimeout       = 10 * time.Second
	otlpStatusError     = 2 // OTLP's status code for an error; the Go API's codes.Error is 1
)

// An exporter posts spans as OTLP/HTTP with JSON encoding. The SDK's own exporter is not used
// because it would link all of gRPC into the binary.
type exporter struct {
	settings config.Traces
	logger   *slog.Logger
	client   *http.Client
	// failing is whether the last export failed. It needs no lock, because the SDK exports one
	// batch at a time.
	failing bool
}

func newExporter(settings config.Traces, logger *slog.Logger) *exporter {
	return &exporter{settings: settings, logger: logger, client: &http.Client{
		Timeout: exportTimeout,
		// Do not follow redirects: the headers may hold credentials for this endpoint only.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// ExportSpans sends a batch of spans. It logs only the first of a series of failures, and never
// returns an error, because the SDK would print each one to stderr.
func (e *exporter) ExportSpans(ctx context.Context, spans []sdk.ReadOnlySpan) error {
	if len(spans) == 0 {
		return nil
	}
	err := e.post(ctx, encodeSpans(spans))
	if err != nil && !e.failing {
		e.logger.Warn("traces are dropped until talaria.traces.endpoint takes them", "error", err)
	}
	e.failing = err != nil
	return nil
}

func (e *exporter) Shutdown(context.Context) error {
	e.client.CloseIdleConnections()
	return nil
}

func (e *exporter) post(ctx context.Context, body []byte) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, e.settings.Endpoint, bytes.NewReader(body))
	if err != nil {
		return err
	}
	for name, value := range e.settings.Headers {
		req.Header.Set(name, value)
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("User-Agent", "talaria")
	res, err := e.client.Do(req)
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		return withURL.Err // Leave out the URL, which may hold a credential.
	} else if err != nil {
		return err
	}
	defer res.Body.Close()
	_, _ = io.CopyN(io.Discard, res.Body, 64<<10) // Drain the body, so that the connection can be reused.
	if res.StatusCode/100 != 2 {
		return fmt.Errorf("it answered with status %d", res.StatusCode)
	}
	return nil
}

// An otlpAttribute is OTLP's KeyValue message, with a string value.
type otlpAttribute struct {
	Key   string `json:"key"`
	Value struct {
		Text string `json:"stringValue"`
	} `json:"value"`
}

// An otlpSpan is OTLP's Span message. In JSON, ids are in hex and 64-bit integers are strings.
type otlpSpan struct {
	TraceID    string          `json:"traceId"`
	SpanID     string          `json:"spanId"`
	ParentID   string          `json:"parentSpanId,omitempty"`
	State      string          `json:"traceState,omitempty"`
	Name       string          `json:"name"`
	Kind       int             `json:"kind"`
	Start      int64           `json:"startTimeUnixNano,string"`
	End        int64           `json:"endTimeUnixNano,string"`
	Attributes []otlpAttribute `json:"attributes"`
	Status     struct {
		Code    int    `json:"code,omitempty"`
		Message string `json:"message,omitempty"`
	} `json:"status"`
}

// encodeSpans returns the body of an export request for one or more spans of one resource.
func encodeSpans(spans []sdk.ReadOnlySpan) []byte {
	encoded := make([]otlpSpan, len(spans))
	for i, span := range spans {
		ids := span.SpanContext()
		encoded[i] = otlpSpan{
			TraceID: ids.TraceID().String(), SpanID: ids.SpanID().String(), State: ids.TraceState().String(),
			Name: span.Name(), Kind: int(span.SpanKind()), Start: span.StartTime().UnixNano(), End: span.EndTime().UnixNano(),
			Attributes: encodeAttributes(span.Attributes()),
		}
		if span.Parent().HasSpanID() {
			encoded[i].ParentID = span.Parent().SpanID().String()
		}
		if span.Status().Code == codes.Error {
			encoded[i].Status.Code, encoded[i].Status.Message = otlpStatusError, span.Status().Description
		}
	}
	// Marshal can't fail, because these types hold only strings and numbers.
	list, _ := json.Marshal(encoded)
	service, _ := json.Marshal(encodeAttributes(spans[0].Resource().Attributes()))
	return fmt.Appendf(nil, `{"resourceSpans":[{"resource":{"attributes":%s},"scopeSpans":[{"scope":{"name":%q},"spans":%s}]}]}`, service, instrumentationName, list)
}

// encodeAttributes supports only string values. Talaria sets no others, and neither do the SDK's
// environment variables.
func encodeAttributes(attributes []attribute.KeyValue) []otlpAttribute {
	encoded := make([]otlpAttribute, len(attributes))
	for i, a := range attributes {
		encoded[i].Key, encoded[i].Value.Text = string(a.Key), a.Value.AsString()
	}
	return encoded
}
