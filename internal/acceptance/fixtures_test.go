package acceptance

import (
	"fmt"
	"strings"
)

// image runs on kind, and kwok runs anything.
const image = "registry.k8s.io/pause:3.10"

// object writes a manifest. The name is "namespace/name" or "name", and may be followed by more
// metadata, as in "acme/held, finalizers: [example.com/hold]".
func object(apiVersion, kind, name string, fields ...string) string {
	name, more, _ := strings.Cut(name, ",")
	metadata := "name: " + name
	if namespace, base, namespaced := strings.Cut(name, "/"); namespaced {
		metadata = fmt.Sprintf("namespace: %s, name: %s", namespace, base)
	}
	return fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {%s, %s}\n%s\n", apiVersion, kind, metadata, more, strings.Join(fields, "\n"))
}

func namespace(name string) string { return object("v1", "Namespace", name) }

func account(name string) string { return object("v1", "ServiceAccount", name) }

func configMap(name string) string { return object("v1", "ConfigMap", name, "data: {key: value}") }

func service(name string) string {
	return object("v1", "Service", name, "spec: {selector: {app: "+baseName(name)+"}, ports: [{port: 443}]}")
}

func claim(name string) string {
	return object("v1", "PersistentVolumeClaim", name, "spec: "+claimSpec)
}

const claimSpec = "{accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}"

func baseName(name string) string {
	name, _, _ = strings.Cut(name, ",")
	return name[strings.Index(name, "/")+1:]
}

func podTemplate(name, podSpec string) string {
	return fmt.Sprintf(`  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec: {terminationGracePeriodSeconds: 5, containers: [{name: main, image: %[2]q}], %[3]s}`, baseName(name), image, podSpec)
}

// deployment mounts the claims given.
func deployment(name string, claims ...string) string {
	var volumes []string
	for _, claim := range claims {
		volumes = append(volumes, fmt.Sprintf("{name: %[1]s, persistentVolumeClaim: {claimName: %[1]s}}", claim))
	}
	return object("apps/v1", "Deployment", name, "spec:", podTemplate(name, "volumes: ["+strings.Join(volumes, ", ")+"]"))
}

// statefulSet has one claim, data-<name>-0. With whenDeleted "Delete", it owns the claim.
func statefulSet(name, whenDeleted string) string {
	return object("apps/v1", "StatefulSet", name, "spec:", podTemplate(name, ""),
		"  persistentVolumeClaimRetentionPolicy: {whenDeleted: "+whenDeleted+"}",
		"  volumeClaimTemplates: [{metadata: {name: data}, spec: "+claimSpec+"}]")
}

// job runs once. On the local cluster it fails if its image is "fails", and hangs if it is "never-starts".
func job(name, image string) string {
	if image == "succeeds" {
		image = "registry.k8s.io/e2e-test-images/busybox:1.36.1-1"
	}
	return object("batch/v1", "Job", name, "spec:", "  backoffLimit: 0",
		fmt.Sprintf(`  template: {spec: {restartPolicy: Never, containers: [{name: main, image: %q, command: ["true"]}]}}`, image))
}

// binding is a RoleBinding if its name has a namespace. A subject is "namespace/account" or a user.
func binding(name, role string, subjects ...string) string {
	kind := "ClusterRoleBinding"
	if plain, _, _ := strings.Cut(name, ","); strings.Contains(plain, "/") {
		kind = "RoleBinding"
	}
	var written []string
	for _, subject := range subjects {
		if namespace, base, isAccount := strings.Cut(subject, "/"); isAccount {
			written = append(written, fmt.Sprintf("{kind: ServiceAccount, namespace: %s, name: %s}", namespace, base))
		} else {
			written = append(written, fmt.Sprintf("{kind: User, name: %q}", subject))
		}
	}
	return object("rbac.authorization.k8s.io/v1", kind, name,
		"roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "+role+"}", "subjects: ["+strings.Join(written, ", ")+"]")
}

func clusterRole(name, rules string) string {
	return object("rbac.authorization.k8s.io/v1", "ClusterRole", name, "rules: "+rules)
}

const widgetCRD = `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`

func widget(name string) string { return object("example.com/v1", "Widget", name) }

// webhook guards Widgets, and is served by Services such as "acme/hook", none of which answers.
func webhook(name, failurePolicy string, services ...string) string {
	fields := []string{"webhooks:"}
	for i, service := range services {
		namespace, base, _ := strings.Cut(service, "/")
		fields = append(fields, fmt.Sprintf(`  - name: hook%d.example.com
    clientConfig: {service: {namespace: %s, name: %s}}
    rules: [{apiGroups: [example.com], apiVersions: ["*"], resources: [widgets], operations: [DELETE]}]
    failurePolicy: %s
    timeoutSeconds: 1
    sideEffects: None
    admissionReviewVersions: [v1]`, i, namespace, base, failurePolicy))
	}
	return object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", name, fields...)
}

// deadAPIService is v1.dead.example.com, whose Service does not exist.
func deadAPIService(namespace string) string {
	return object("apiregistration.k8s.io/v1", "APIService", "v1.dead.example.com",
		"spec: {group: dead.example.com, version: v1, groupPriorityMinimum: 100, versionPriority: 1,",
		"  insecureSkipTLSVerify: true, service: {namespace: "+namespace+", name: api}}")
}

const hold = ", finalizers: [example.com/hold]"
