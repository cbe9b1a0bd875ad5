package wire

import "testing"

func TestDecodeContentBlock(t *testing.T) {
	for raw, want := range map[string]ContentBlock{
		`{"type":"text","text":"a\nb"}`:                         {Kind: TextBlock, Type: "text", Text: "a\nb"},
		`{"type":"text","text":5}`:                              {Kind: TextBlock, Type: "text"},
		`{"type":"image","data":"aGk=","mimeType":"image/png"}`: {Kind: MediaBlock, Type: "image", Data: "aGk=", MIMEType: "image/png"},
		`{"type":"audio","data":"aGk="}`:                        {Kind: MediaBlock, Type: "audio", Data: "aGk="},
		`{"type":"resource_link","uri":"a:b","name":"n","mimeType":"text/csv"}`: {
			Kind: LinkBlock, Type: "resource_link", URI: "a:b", Name: "n", MIMEType: "text/csv",
		},
		`{"type":"resource","resource":{"uri":"a:b","text":"t"}}`: {Kind: TextBlock, Type: "resource", URI: "a:b", Text: "t"},
		`{"type":"resource","resource":{"uri":"a:b","text":""}}`:  {Kind: TextBlock, Type: "resource", URI: "a:b"},
		`{"type":"resource","resource":{"uri":"a:b","blob":"aGk=","mimeType":"x/y"}}`: {
			Kind: BlobBlock, Type: "resource", URI: "a:b", Data: "aGk=", MIMEType: "x/y",
		},
		`{"type":"resource"}`:         {Kind: BlobBlock, Type: "resource"},
		`{"type":"video","text":"t"}`: {Type: "video"},
		`"text"`:                      {},
		`null`:                        {},
	} {
		if got := DecodeContentBlock([]byte(raw)); got != want {
			t.Errorf("DecodeContentBlock(%s) = %+v, want %+v", raw, got, want)
		}
	}
}

func TestContentBlockData(t *testing.T) {
	for data, want := range map[string]string{"": "", "aGk=": "hi", "aGk": "hi", "aA==\n": "h", "aGVs\r\nbG8=\r\n": "hello"} {
		block := ContentBlock{Data: data}
		got, err := block.Bytes()
		if err != nil || string(got) != want || block.Size() != len(want) {
			t.Errorf("%q decodes to %q, %v, with size %d; want %q", data, got, err, block.Size(), want)
		}
	}
	if _, err := (ContentBlock{Data: "not base64!"}).Bytes(); err == nil {
		t.Error("invalid base64 was decoded")
	}
}
