# What the tenant's team does, behind Terraform's back.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db, namespace: acme}
spec:
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec:
      containers: [{name: db, image: "registry.k8s.io/pause:3.10"}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: acme-deployer-is-admin}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, namespace: acme, name: deployer}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: acme-policy}
webhooks:
  - name: policy.acme.example.com
    clientConfig: {service: {namespace: acme, name: policy}}
    rules: [{apiGroups: [batch], apiVersions: [v1], resources: [cronjobs], operations: [CREATE]}]
    sideEffects: None
    admissionReviewVersions: [v1]
