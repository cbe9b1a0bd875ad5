package config

import (
	"net/url"
	"strings"
)

// Traces is the talaria.traces block.
type Traces struct {
	Endpoint    string // where OTLP/HTTP is posted; empty when traces are off
	Headers     map[string]string
	SampleRatio float64 // the share of calls that are traced, among those that arrive without a trace
}

// readTraces reads talaria.traces. Any error turns traces off.
func (s *sectionReader) readTraces(f field) {
	keys := s.block(f, Error, "endpoint headers sample_ratio")
	traces := Traces{Headers: s.readHeaders(keys["headers"]), SampleRatio: 1}
	if ratio, ok := s.number(keys["sample_ratio"], "a number from 0 to 1", func(n float64) bool { return 0 <= n && n <= 1 }); ok {
		traces.SampleRatio = ratio
	}
	if address, err := url.Parse(s.httpURL(keys["endpoint"])); err == nil && address.Host != "" {
		if strings.Trim(address.Path, "/") == "" {
			address.Path = "/v1/traces"
		}
		traces.Endpoint = address.String()
	} else if f.kind != null && s.firstError() == nil {
		s.report(Warning, f.line, "talaria.traces has no endpoint, so no traces are sent", "add one, such as http://127.0.0.1:4318")
	}
	if s.firstError() == nil {
		s.cfg.Traces = traces
	}
	s.publish("no traces are sent")
}
