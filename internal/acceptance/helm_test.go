package acceptance

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/testcluster"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/testcluster/programs"
)

// writes returns the applies and deletes, as "+name" and "-name", of the names given.
func writes(requests []testcluster.Request, names ...string) string {
	var sequence []string
	for _, r := range requests {
		if sign := map[string]string{http.MethodPatch: "+", http.MethodDelete: "-"}[r.Method]; r.Mutates() && slices.Contains(names, path.Base(r.Path)) {
			sequence = append(sequence, sign+path.Base(r.Path))
		}
	}
	return strings.Join(sequence, " ")
}

func (s *scene) secretValue(name, key string) string {
	s.Helper()
	value, err := base64.StdEncoding.DecodeString(s.field("Secret "+name, "data."+key))
	s.must(err)
	return string(value)
}

func TestAChartWithHooksInstallsUpgradesAndDestroys(t *testing.T) {
	t.Parallel()
	for _, protocol := range []string{"http", "oci"} {
		t.Run(protocol, func(t *testing.T) {
			s := newScene(t)
			proxy, server := s.throughProxy(), s.serveCharts("1.0.0", "1.1.0")
			wrote := func(want string) {
				s.Helper()
				if got := writes(proxy.Requests(), "hook", "before", "web", "after", "leaving", "left", "test"); got != want {
					s.Fatalf("wrote %q, want %q", got, want)
				}
			}
			printed := s.apply(server.extension(protocol, "1.0.0", "")).has("runs Helm hooks", "Deployment.apps/"+protocol+"/web")
			wrote("+hook +before -hook +web +after -after")
			s.hasField("ConfigMap "+protocol+"/facts", "data", "map[crd:true dropped:later host:db revision:1]")
			password, token := s.secretValue(protocol+"/login", "password"), s.secretValue(protocol+"/token", "token")
			output{s.T, printed.text + s.state()}.lacks(password, chartPassword)
			s.plansNothing()

			// A repair is no upgrade.
			s.remove("ConfigMap " + protocol + "/sub")
			s.patch("Secret "+protocol+"/login", `{"metadata":{"labels":null}}`)
			s.run("apply")
			wrote("")
			s.get("ConfigMap " + protocol + "/sub")

			s.apply(server.extension(protocol, "^1.0", "{host: other, sub: {enabled: false}}")).has(`host = "db" -> "other"`, "chart 1.1.0").lacks(password)
			wrote("+hook -before +before -hook +after -after")
			s.gone("ConfigMap "+protocol+"/sub", "ConfigMap "+protocol+"/retired")
			s.hasField("ConfigMap "+protocol+"/facts", "data", "map[crd:true host:other revision:2]")
			s.hasField("CustomResourceDefinition widgets."+protocol+".example.com", "spec.names.shortNames", "[wg]")
			if s.secretValue(protocol+"/login", "url") != "postgres://app:"+password+"@other/app" ||
				s.secretValue(protocol+"/login", "password") != password || s.secretValue(protocol+"/token", "token") != token {
				s.Fatal("a password has changed")
			}
			s.plansNothing()

			server.Close()
			s.destroysAll().has("It runs delete hooks", "Job "+protocol+"/before made by a hook")
			got := writes(proxy.Requests(), "hook", "web", "leaving", "left")
			s.must(unless(got == "+hook +leaving -hook -leaving -web +left -left" || got == "+hook +leaving -hook -web -leaving +left -left", "wrote "+got))
		})
	}
}

func inChart(files map[string]string) map[string]string {
	moved := map[string]string{}
	for name, text := range files {
		moved["chart/"+name] = text
	}
	return moved
}

func TestAFailedHookStopsAndCanBeSkipped(t *testing.T) {
	needsLocalCluster(t)
	s := newScene(t)
	s.files(inChart(map[string]string{"Chart.yaml": chartHeader("1.0.0"), "templates/a.yaml": configMap("a") + "---\n" +
		job("setup"+hookOn("pre-install", 0, ""), "{{ .Values.setup }}") + "---\n" + job("backup"+hookOn("pre-delete", 0, ""), "fails")}))
	config := func(setup string) string {
		return extension("addon", fmt.Sprintf(`helm = { chart = "./chart", values = ["setup: %s"] }`, setup))
	}
	s.write(config("fails"))
	s.fails("apply").has("hook Job default/setup", "templates/a.yaml", "failed")
	s.gone("ConfigMap default/a")
	s.apply(config("works"))
	s.fails("destroy").has("The pre-delete hooks of extension/addon failed", "Job default/backup", `"skip_hooks":true`)
	s.get("ConfigMap default/a")
	s.setenv(lifecycle.OverridesVariable, `{"extension/addon":{"skip_hooks":true}}`)
	s.destroysAll()
}

func TestAChartThatChangedSinceThePlanIsRefused(t *testing.T) {
	s := newScene(t)
	server := s.serveCharts("1.0.0")
	s.write(server.extension("oci", "1.0.0", ""))
	s.run("plan", "-out=plan")
	changed := appChart("1.0.0", "oci.example.com")
	changed["templates/hooks.yaml"] = ""
	server.push("1.0.0", s.pack(changed))
	printed, err := s.workspace.Run(s.Context(), "apply", "plan")
	s.must(unless(err != nil, "it was applied"))
	output{s.T, printed}.has("source_digest")
	s.differs()

	server.paths.Store("/charts/app-1.0.0.tgz", s.pack(changed))
	for config, complaint := range map[string]string{
		server.extension("http", "1.0.0", ""):                                             "does not have the digest that the repository's index gives",
		server.extension("http", "2.0.0", ""):                                             `has no chart "app" of version "2.0.0"`,
		strings.Replace(server.extension("http", "1.0.0", ""), chartPassword, "wrong", 1): "401 Unauthorized",
		server.extension("oci", "1.0.0", "a: b\n\tc: hunter2"):                            "helm.values[0] is not a YAML map: line",
	} {
		s.write(config)
		s.fails("plan").has(complaint)
	}
}

func TestSecretValuesAndWhatTheClusterBringsInTheSameRun(t *testing.T) {
	s := newScene(t)
	s.files(map[string]string{"app.tgz": string(s.pack(map[string]string{
		"Chart.yaml": chartHeader("1.0.0"),
		"templates/a.yaml": `{{ if eq .Values.key "bad-secret" }}{{ fail (printf "%s is weak" .Values.key) }}{{ end }}` + "\n" +
			object("v1", "ConfigMap", "settings", "data: {key: {{ .Values.key }}}") + `{{ if .Capabilities.APIVersions.Has "example.com/v1" }}` + "\n---\n" + widget("monitor") + "{{ end }}",
	}))})
	config := func(key string) []string {
		s.setenv("TF_VAR_key", key)
		return []string{`variable "key" { ephemeral = true }`, extension("crds", manifests(widgetCRD)), extension("app", "depends_on = [kubelifecycle_extension.crds]",
			`helm = { chart = "app.tgz", values_wo = [yamlencode({ key = var.key })], values_wo_version = 1 }`)}
	}
	s.write(config("bad-secret")...)
	s.fails("plan").has("(sensitive) is weak").lacks("bad-secret")
	printed := s.apply(config("good-secret")...).has("depend on what the cluster has by the time of the apply", "ConfigMap default/settings")
	output{s.T, printed.text + s.state()}.lacks("good-secret")
	s.hasField("ConfigMap default/settings", "data.key", "good-secret")
	s.get("Widget default/monitor")
	s.write(config("another-secret")...)
	s.plansNothing()
	s.destroysAll()
}

func (s *scene) helm(args ...string) string {
	s.Helper()
	helm, err := programs.Find(s.Context(), "helm")
	s.must(err)
	command := exec.CommandContext(s.Context(), helm, append(args, "--namespace=addon", "--kubeconfig="+s.cluster.Kubeconfig)...)
	command.Dir, command.Env = s.workspace.Dir, []string{"HOME=" + s.workspace.Dir, "PATH=" + os.Getenv("PATH")}
	printed, err := command.CombinedOutput()
	if err != nil {
		s.Fatalf("helm %q: %v\n%s", args, err, printed)
	}
	return string(printed)
}

func TestAHelmReleaseIsAdoptedWithNothingRecreated(t *testing.T) {
	s := newScene(t)
	s.stranger(namespace("addon"))
	s.remember()
	s.files(inChart(appChart("1.0.0", "example.com")))
	s.helm("install", "app", "./chart", "--wait", "--set=host=first")
	s.helm("upgrade", "app", "./chart", "--wait", "--set=host=second")
	password, installed := s.secretValue("addon/login", "password"), s.settledSnapshot()
	config := func(adopt string) string {
		return extension("app", inAddon, adopt, "create_namespace = false", `prune = { adopted = "delete" }`, `helm = { chart = "./chart", values = ["host: second"] }`)
	}
	s.write(config(""))
	s.refused("plan").has("Helm release addon/app exists", "adopt = true")

	s.apply(config("adopt = true")).has("takes over Helm release addon/app")
	adopted := s.snapshot()
	for name, was := range installed {
		if adopted[name].UID != was.UID && !strings.Contains(name, "sh.helm.release") {
			s.Errorf("%s was recreated or removed", name)
		}
	}
	output{s.T, s.helm("list")}.lacks("app-1.0.0")
	s.hasField("ConfigMap addon/facts", "data.revision", "2")
	s.plansNothing()

	// A field that only Helm ever set goes with the next upgrade.
	s.files(inChart(appChart("1.1.0", "example.com")))
	s.run("apply")
	s.hasField("ConfigMap addon/facts", "data", "map[crd:true host:second revision:3]")
	s.hasField("ConfigMap addon/facts", `metadata.annotations.meta\.helm\.sh/release-name`, "")
	s.must(unless(s.secretValue("addon/login", "password") == password, "the password has changed"))
	s.destroysAll()
}
