package redact

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
)

// Handler returns a log handler that redacts messages and attributes before
// next sees them. Attributes bound with Logger.With are redacted at that time.
func (r *Redactor) Handler(next slog.Handler) slog.Handler {
	return handler{r, next}
}

// handler is a [slog.Handler] that redacts records and passes them to next.
type handler struct {
	redactor *Redactor
	next     slog.Handler
}

func (h handler) Enabled(ctx context.Context, level slog.Level) bool {
	return h.next.Enabled(ctx, level)
}

func (h handler) Handle(ctx context.Context, record slog.Record) error {
	clean := slog.NewRecord(record.Time, record.Level, h.redactor.String(record.Message), record.PC)
	for attr := range record.Attrs {
		clean.AddAttrs(h.attr(attr))
	}
	return h.next.Handle(ctx, clean)
}

func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return handler{h.redactor, h.next.WithAttrs(h.attrs(attrs))}
}

func (h handler) WithGroup(name string) slog.Handler {
	return handler{h.redactor, h.next.WithGroup(h.redactor.String(name))}
}

func (h handler) attrs(attrs []slog.Attr) []slog.Attr {
	clean := make([]slog.Attr, len(attrs))
	for i, attr := range attrs {
		clean[i] = h.attr(attr)
	}
	return clean
}

func (h handler) attr(attr slog.Attr) slog.Attr {
	value := attr.Value.Resolve()
	switch kind := value.Kind(); {
	case kind == slog.KindString && isSecretField(attr.Key, value.String()):
		value = slog.StringValue(Mask)
	case kind == slog.KindString:
		value = slog.StringValue(h.redactor.String(value.String()))
	case kind == slog.KindGroup:
		value = slog.GroupValue(h.attrs(value.Group())...)
	case kind == slog.KindAny:
		value = h.anyValue(value)
	}
	return slog.Attr{Key: h.redactor.String(attr.Key), Value: value}
}

// anyValue returns value unchanged, unless a text or JSON handler could print a secret from it. In
// that case it returns the redacted text.
func (h handler) anyValue(value slog.Value) slog.Value {
	var text string
	switch v := value.Any().(type) {
	case json.RawMessage:
		return slog.AnyValue(json.RawMessage(h.redactor.JSON(v)))
	case []byte:
		text = string(v)
	default:
		text = fmt.Sprintf("%+v", v)
	}
	if clean := h.redactor.String(text); clean != text {
		return slog.StringValue(clean)
	}
	// JSON follows pointers that fmt prints as addresses.
	if encoded, err := json.Marshal(value.Any()); err == nil {
		if clean := string(h.redactor.JSON(encoded)); clean != string(encoded) {
			return slog.StringValue(clean)
		}
	}
	return value
}
