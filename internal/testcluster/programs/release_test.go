package programs

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
)

func TestReleaseIsInstalledOnlyWithItsChecksum(t *testing.T) {
	const content = "#!/bin/sh\n"
	var zipped, tarred bytes.Buffer
	zipper, compressor := zip.NewWriter(&zipped), gzip.NewWriter(&tarred)
	archiver := tar.NewWriter(compressor)
	if err := errors.Join(
		zipper.AddFS(fstest.MapFS{"tool": {Data: []byte(content)}}), zipper.Close(),
		archiver.AddFS(fstest.MapFS{"tool-v1/tool": {Data: []byte(content)}}), archiver.Close(), compressor.Close(),
	); err != nil {
		t.Fatal(err)
	}
	files := fstest.MapFS{
		"tool": {Data: []byte(content)}, "tool.zip": {Data: zipped.Bytes()}, "tool.tar.gz": {Data: tarred.Bytes()},
		"tool.sha256": {Data: fmt.Appendf(nil, "%x", sha256.Sum256([]byte(content)))},
		"SUMS":        {Data: fmt.Appendf(nil, "%x  tool.zip\n%x  tool.tar.gz\n", sha256.Sum256(zipped.Bytes()), sha256.Sum256(tarred.Bytes()))},
		"SWAPPED":     {Data: fmt.Appendf(nil, "%x  other.zip\n", sha256.Sum256(zipped.Bytes()))},
	}
	server := httptest.NewServer(http.FileServerFS(files))
	defer server.Close()

	for _, test := range []struct{ file, sums, wantError string }{
		{"tool", "tool.sha256", ""},
		{"tool.zip", "SUMS", ""},
		{"tool.tar.gz", "SUMS", ""},
		{"tool.zip", "tool.sha256", "does not have the checksum"},
		{"tool.zip", "SWAPPED", "does not have the checksum"},
		{"tool.zip", "absent", "404"},
	} {
		dir := t.TempDir()
		err := release{server.URL + "/" + test.file, server.URL + "/" + test.sums}.fetch(t.Context(), "tool", dir)
		installed, _ := os.ReadFile(filepath.Join(dir, "tool"))
		if test.wantError == "" && (err != nil || string(installed) != content) {
			t.Errorf("%v: installed %q, error %v", test, installed, err)
		}
		if test.wantError != "" && (err == nil || !strings.Contains(err.Error(), test.wantError) || installed != nil) {
			t.Errorf("%v: installed %q, error %v", test, installed, err)
		}
	}
}
