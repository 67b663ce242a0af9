apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: terraform, namespace: team}
rules:
  # The namespace's UID identifies the cluster.
  - {apiGroups: [""], resources: [namespaces], verbs: [get]}
  # The records.
  - {apiGroups: [""], resources: [secrets], verbs: [get, list, create, update, delete]}
  # What the resource applies.
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [apps], resources: [deployments], verbs: [get, list, watch, create, patch, delete]}
  # What that owns, so that a destroy can see it go.
  - {apiGroups: ["", apps], resources: [pods, replicasets], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: terraform, namespace: team}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: terraform}
subjects: [{kind: ServiceAccount, name: terraform, namespace: team}]
