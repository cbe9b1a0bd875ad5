package config

import (
	"cmp"
	"strings"
)

// Services is the talaria.services block. Only mcp search, install, outdated and update contact these.
type Services struct {
	Registry, NPM, PyPI, OSV Service
}

// A Service is the address of one public service, or the reason why it must not be contacted.
type Service struct {
	Key string // the setting's full name, for messages
	URL string // without a final slash; empty if Off is set
	Off string
}

const serviceKeys = "registry npm pypi osv"

// readServices reads the talaria.services block. After a mistake no service is contacted, because the
// user may have meant to keep a private name from the public one.
func (l *loader) readServices(talaria field) {
	s := l.newSectionReader("")
	var keys map[string]field
	for _, f := range talaria.children {
		f.path = "talaria." + printableKey(f.key)
		if f.key == "services" && keys == nil {
			keys = s.strictBlock(f, serviceKeys)
		} else if f.has(strings.Fields(serviceKeys)...) && Suggest(f.key, []string{"services"}) != "" || f.key == "services" || inWordList(f.key, serviceKeys) {
			s.report(Error, f.line, f.path+" is misspelt, mis-indented or set twice", "the addresses belong under one talaria.services")
		}
	}
	read := func(key, fallback string) Service {
		service, address := Service{Key: "talaria.services." + key}, fallback
		if f, isSet := keys[key]; isSet {
			address = "off"
			if on, isBool := ParseBool(f.text); on || !isBool {
				address = s.httpURL(f)
			}
		}
		if address == "off" {
			service.Off = service.Key + " is off"
		} else {
			service.URL = strings.TrimRight(address, "/")
		}
		return service
	}
	all := &l.cfg.Services
	all.Registry = read("registry", "https://registry.modelcontextprotocol.io")
	all.NPM = read("npm", "https://registry.npmjs.org")
	all.PyPI = read("pypi", "https://pypi.org")
	all.OSV = read("osv", cmp.Or(l.cfg.Getenv("OSV_ENDPOINT"), "https://api.osv.dev/v1/query"))
	if p := s.firstError(); p != nil {
		for _, service := range []*Service{&all.Registry, &all.NPM, &all.PyPI, &all.OSV} {
			service.URL, service.Off = "", p.reason()
		}
	}
	s.publish("the registries and OSV are not contacted")
}
