package yamledit

import (
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"
)

// SetItem replaces one item of the list at path with a string. The other items and all comments keep
// their text.
func (d *Doc) SetItem(path []string, index int, text string) error {
	r, err := d.resolvePath(path)
	if err != nil {
		return err
	}
	list := d.lastValue(r)
	if !r.complete() || list.Kind != yaml.SequenceNode || index >= len(list.Content) {
		return fmt.Errorf("%s is not a list with %d items", dotted(path), index+1)
	}
	old, _ := d.Get(path...)
	items := slices.Clone(Items(old))
	items[index] = text
	item := list.Content[index]
	if err := d.checkAnchorsUnused(item); err != nil {
		return err
	}
	written := d.detectStyle().withQuotesOf(item).text(text, isFlow(list))
	return d.commit(r, []plan{{{span{d.start(item), d.end(item)}, written}}}, withValue(d.value, path, items))
}
