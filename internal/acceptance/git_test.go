package acceptance

import (
	"net/http"
	"net/http/cgi" //nolint:gosec // the flaw was in Go 1.6
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// repository is a Git repository, served on loopback by git itself. Under /private it wants gitPassword.
type repository struct {
	*scene
	dir          string
	url, private string
}

const gitPassword = "git-password"

func (s *scene) serveGit() *repository {
	s.Helper()
	git, err := exec.LookPath("git")
	s.must(err)
	root := s.TempDir()
	r := &repository{scene: s, dir: filepath.Join(root, "repository")}
	s.must(os.Mkdir(r.dir, 0o750))
	r.git("init", "--initial-branch=main")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		area, _, _ := strings.Cut(request.URL.Path[1:], "/")
		if _, password, _ := request.BasicAuth(); area == "private" && password != gitPassword {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		backend := cgi.Handler{Path: git, Args: []string{"http-backend"}, Root: "/" + area, Env: []string{"GIT_PROJECT_ROOT=" + root, "GIT_HTTP_EXPORT_ALL=1"}}
		backend.ServeHTTP(w, request)
	}))
	s.Cleanup(server.Close)
	r.url, r.private = server.URL+"/public/repository", server.URL+"/private/repository"
	return r
}

func (r *repository) git(args ...string) string {
	r.Helper()
	command := exec.CommandContext(r.Context(), "git", append([]string{"-c", "user.name=test", "-c", "user.email=test@example.com"}, args...)...)
	command.Dir, command.Env = r.dir, []string{"HOME=" + r.dir, "PATH=" + os.Getenv("PATH")}
	printed, err := command.CombinedOutput()
	if err != nil {
		r.Fatalf("git %q: %v\n%s", args, err, printed)
	}
	return strings.TrimSpace(string(printed))
}

// commit sets what a directory holds, and returns the commit's hash.
func (r *repository) commit(dir string, documents ...string) string {
	r.Helper()
	r.must(os.MkdirAll(filepath.Join(r.dir, dir), 0o750))
	r.must(os.WriteFile(filepath.Join(r.dir, dir, "all.yaml"), []byte(strings.Join(documents, "\n---\n")), 0o600))
	r.git("add", ".")
	r.git("commit", "--message=change")
	return r.git("rev-parse", "HEAD")
}
