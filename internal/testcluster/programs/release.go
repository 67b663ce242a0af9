package programs

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// release is a program or an archive that holds it, and its makers' list of checksums.
type release struct{ url, checksums string }

func (r release) fetch(ctx context.Context, name, dir string) error {
	sums, err := download(ctx, r.checksums)
	if err != nil {
		return err
	}
	data, err := download(ctx, r.url)
	if err != nil {
		return err
	}
	if !vouches(string(sums), path.Base(r.url), fmt.Sprintf("%x", sha256.Sum256(data))) {
		return fmt.Errorf("%s does not have the checksum that %s gives", r.url, r.checksums)
	}
	if data, err = unpack(r.url, data, name); err != nil {
		return fmt.Errorf("take %s from %s: %w", name, r.url, err)
	}
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, name), data, 0o700) //nolint:gosec // it is a program
}

// vouches reads both forms of list: one bare checksum, or lines of checksum and file.
func vouches(sums, file, checksum string) bool {
	for line := range strings.Lines(sums) {
		if fields := strings.Fields(line); len(fields) == 2 && fields[0] == checksum && strings.TrimPrefix(fields[1], "*") == file {
			return true
		}
	}
	return strings.TrimSpace(sums) == checksum
}

func download(ctx context.Context, url string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s", url, response.Status)
	}
	return io.ReadAll(response.Body)
}

func unpack(url string, data []byte, name string) ([]byte, error) {
	switch {
	case strings.HasSuffix(url, ".zip"):
		archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
		if err != nil {
			return nil, err
		}
		return fs.ReadFile(archive, name)
	case strings.HasSuffix(url, ".tar.gz"):
		stream, err := gzip.NewReader(bytes.NewReader(data))
		if err != nil {
			return nil, err
		}
		for archive := tar.NewReader(stream); ; {
			header, err := archive.Next()
			if err != nil {
				return nil, err
			}
			if header.Typeflag == tar.TypeReg && path.Base(header.Name) == name {
				return io.ReadAll(archive)
			}
		}
	default:
		return data, nil
	}
}
