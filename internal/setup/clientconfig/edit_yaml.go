package clientconfig

import (
	"encoding/json"
	"slices"

	"github.com/talaria-mcp/talaria/internal/config/yamledit"
)

// yamlSyntax edits YAML. An entry's text is a document that holds only that entry.
type yamlSyntax struct{}

func (y yamlSyntax) render(keys []string, name string, entry object) (string, error) {
	return y.update("", keys, name, nil, entry)
}

func (yamlSyntax) decode(text string) (object, error) { return decodeYAML(text) }

func (y yamlSyntax) value(keys []string, name, entry string) (any, error) {
	root, err := y.decode(entry)
	return objectAt(root, keys...)[name], err
}

func (yamlSyntax) add(text string, keys []string, name, entry string) (string, error) {
	source, err := yamledit.Parse(entry)
	if err != nil {
		return "", err
	}
	path := append(slices.Clip(keys), name)
	value, _ := source.Get(path...)
	return editYAML(text, func(doc *yamledit.Doc) error { return doc.Set(path, value) })
}

func (y yamlSyntax) remove(text string, keys []string, name string) (rest, entry string, err error) {
	// The entry is copied from the whole text, so that its aliases are resolved.
	entry, err = y.add("", keys, name, text)
	if err != nil {
		return "", "", err
	}
	rest, err = editYAML(text, func(doc *yamledit.Doc) error { return doc.Delete(append(slices.Clip(keys), name)) })
	return rest, entry, err
}

func (yamlSyntax) update(text string, keys []string, name string, old, entry object) (string, error) {
	return editYAML(text, func(doc *yamledit.Doc) (err error) {
		for _, key := range changedKeys(old, entry) {
			path := slices.Concat(keys, []string{name, key})
			if value, stays := entry[key]; stays {
				err = doc.Set(path, toYAML(value))
			} else {
				err = doc.Delete(path)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func editYAML(text string, change func(*yamledit.Doc) error) (string, error) {
	doc, err := yamledit.Parse(text)
	if err != nil {
		return "", err
	}
	err = change(doc)
	return doc.String(), err
}

// toYAML converts a decoded value to the types that [yamledit.Doc.Set] accepts.
func toYAML(value any) yamledit.Value {
	switch value := value.(type) {
	case json.Number:
		return yamledit.Literal(value)
	case []any:
		items := make([]yamledit.Value, len(value))
		for i, item := range value {
			items[i] = toYAML(item)
		}
		return items
	case object:
		pairs := yamledit.Map{}
		for _, key := range sortedKeys(value) {
			pairs = pairs.With(key, toYAML(value[key]))
		}
		return pairs
	}
	return value
}
