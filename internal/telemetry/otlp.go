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
	otlpStatusError     = 2 // a status; the API numbers them otherwise
)

// An exporter posts spans as OTLP/HTTP in JSON. The SDK's own would link all of gRPC.
type exporter struct {
	settings config.Traces
	logger   *slog.Logger
	client   *http.Client
	failing  bool // the SDK exports one batch at a time
}

func newExporter(settings config.Traces, logger *slog.Logger) *exporter {
	return &exporter{settings: settings, logger: logger, client: &http.Client{
		Timeout: exportTimeout,
		// The headers are for the configured address alone.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// ExportSpans logs a failure itself, and once, where the SDK would print each to stderr.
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
		return withURL.Err
	} else if err != nil {
		return err
	}
	defer res.Body.Close()
	_, _ = io.CopyN(io.Discard, res.Body, 64<<10) // only so that the connection is kept
	if res.StatusCode/100 != 2 {
		return fmt.Errorf("it answered with status %d", res.StatusCode)
	}
	return nil
}

type otlpAttribute struct {
	Key   string `json:"key"`
	Value struct {
		Text string `json:"stringValue"`
	} `json:"value"`
}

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
	// Strings and numbers always encode.
	list, _ := json.Marshal(encoded)
	service, _ := json.Marshal(encodeAttributes(spans[0].Resource().Attributes()))
	return fmt.Appendf(nil, `{"resourceSpans":[{"resource":{"attributes":%s},"scopeSpans":[{"scope":{"name":%q},"spans":%s}]}]}`, service, instrumentationName, list)
}

// encodeAttributes takes strings, which are all that we and the SDK's variables set.
func encodeAttributes(attributes []attribute.KeyValue) []otlpAttribute {
	encoded := make([]otlpAttribute, len(attributes))
	for i, a := range attributes {
		encoded[i].Key, encoded[i].Value.Text = string(a.Key), a.Value.AsString()
	}
	return encoded
}
