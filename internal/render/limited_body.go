package render

import (
	"errors"
	"fmt"
	"io"
	"net/http"
)

// LimitedBody returns the body of a download, whose reading fails past the limit, or at once if the
// response declares a greater length.
func LimitedBody(response *http.Response, limit int64) io.ReadCloser {
	return limitedBody{http.MaxBytesReader(nil, response.Body, limit), response.ContentLength, limit}
}

type limitedBody struct {
	io.ReadCloser
	declared, limit int64
}

func (b limitedBody) Read(buffer []byte) (n int, err error) {
	if b.declared <= b.limit {
		n, err = b.ReadCloser.Read(buffer)
		if !errors.As(err, new(*http.MaxBytesError)) { // whose own text speaks of a request
			return n, err
		}
	}
	return n, fmt.Errorf("the download is larger than the limit of %d MiB", b.limit>>20)
}
