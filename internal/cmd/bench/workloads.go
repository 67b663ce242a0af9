package main

import (
	"fmt"
	"slices"
	"strings"
)

// workload is the same objects, as this provider and as its peer have them.
type workload struct {
	name, peer string
	size       int
	// ours and theirs return the files of a workspace. The prefix is in every namespace's name.
	ours, theirs func(prefix string, size int) map[string]string
}

func workloads() []workload {
	return slices.DeleteFunc([]workload{
		{"tenants", "kubernetes", 50, ourTenants, theirTenants},
		{"objects", "helm", 1000, ourObjects, theirObjects},
	}, func(w workload) bool { return *only != "" && *only != w.name })
}

const requirements = `terraform {
  required_providers {
    kubelifecycle = { source = "kubelifecycle/kubelifecycle" }
  }
}
`

func ourTenants(prefix string, size int) map[string]string {
	return map[string]string{"main.tf": requirements + fmt.Sprintf(`resource "kubelifecycle_tenant" "all" {
  count             = %d
  name              = "%s-${count.index}"
  service_accounts  = ["deployer"]
  members           = [{ kind = "Group", name = "devs", role = "admin" }, { kind = "Group", name = "auditors", role = "view" }]
  quota             = { "requests.cpu" = "8" }
  default_requests  = { cpu = "100m" }
  network_isolation = true
}`, size, prefix)}
}

func theirTenants(prefix string, size int) map[string]string {
	text := fmt.Sprintf("resource \"kubernetes_namespace_v1\" \"all\" {\ncount = %d\nmetadata { name = \"%s-${count.index}\" }\n}\n", size, prefix)
	add := func(resourceType, name, body string) {
		text += fmt.Sprintf(`resource "kubernetes_%s_v1" %[2]q {
  count = %[3]d
  metadata {
    name      = %[2]q
    namespace = kubernetes_namespace_v1.all[count.index].metadata[0].name
  }
  %[4]s
}
`, resourceType, name, size, body)
	}
	add("service_account", "deployer", "")
	for group, role := range map[string]string{"devs": "admin", "auditors": "view"} {
		add("role_binding", group, fmt.Sprintf(`role_ref {
    api_group = "rbac.authorization.k8s.io"
    kind      = "ClusterRole"
    name      = %q
  }
  subject {
    kind = "Group"
    name = %q
  }`, role, group))
	}
	add("resource_quota", "quota", `spec { hard = { "requests.cpu" = "8" } }`)
	add("limit_range", "defaults", `spec {
    limit {
      type            = "Container"
      default_request = { cpu = "100m" }
    }
  }`)
	add("network_policy", "isolation", `spec {
    pod_selector {}
    policy_types = ["Ingress"]
    ingress {
      from {
        namespace_selector { match_labels = { "kubernetes.io/metadata.name" = kubernetes_namespace_v1.all[count.index].metadata[0].name } }
      }
    }
  }`)
	return map[string]string{"main.tf": text}
}

var objectKinds = []string{
	"apiVersion: v1\nkind: ConfigMap\ndata: {key: value}",
	"apiVersion: v1\nkind: Secret\nstringData: {key: value}",
	"apiVersion: v1\nkind: ServiceAccount",
	"apiVersion: rbac.authorization.k8s.io/v1\nkind: Role\nrules: [{apiGroups: [\"\"], resources: [pods], verbs: [get]}]",
}

func objectText(prefix string, i int) string {
	return fmt.Sprintf("%s\nmetadata: {name: %s-%d, namespace: default}\n", objectKinds[i%len(objectKinds)], prefix, i)
}

func objectsText(prefix string, size int) string {
	documents := make([]string, size)
	for i := range documents {
		documents[i] = objectText(prefix, i)
	}
	return strings.Join(documents, "---\n")
}

func ourObjects(prefix string, size int) map[string]string {
	return map[string]string{
		"objects.yaml": objectsText(prefix, size),
		"main.tf":      requirements + "resource \"kubelifecycle_extension\" \"all\" {\nname = \"objects\"\nmanifests = [file(\"objects.yaml\")]\n}",
	}
}

func theirObjects(prefix string, size int) map[string]string {
	return map[string]string{
		"chart/Chart.yaml":             "apiVersion: v2\nname: objects\nversion: 1.0.0\n",
		"chart/templates/objects.yaml": objectsText(prefix, size),
		"main.tf":                      "resource \"helm_release\" \"all\" {\nname = \"objects\"\nchart = \"./chart\"\n}",
	}
}
