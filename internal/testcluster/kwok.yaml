# What kwok does in place of a kubelet. A pod whose first image is "never-starts" stays pending, and
# a Job's pod whose first image is "fails" fails.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata:
  name: node-reports
spec:
  resourceRef: {apiGroup: v1, kind: Node}
  selector:
    matchExpressions:
      - {key: '.status.conditions.[] | select(.type == "Ready") | .status', operator: NotIn, values: ["True"]}
  next:
    statusTemplate: |
      conditions: [{type: Ready, status: "True"}]
      allocatable: {cpu: "1000", memory: 10Ti, pods: "10000"}
      capacity: {cpu: "1000", memory: 10Ti, pods: "10000"}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata:
  name: pod-starts
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - {key: .metadata.deletionTimestamp, operator: DoesNotExist}
      - {key: .status.phase, operator: In, values: [Pending]}
      - {key: '.spec.containers.[0].image', operator: NotIn, values: [never-starts]}
  next:
    # Endpoints refuse a loopback address, so this is one reserved for documentation. Nothing dials
    # it: the API server reaches webhooks and aggregated APIs by their Service's loopback address.
    statusTemplate: |
      phase: Running
      podIP: 192.0.2.1
      startTime: {{ Now | Quote }}
      conditions: [{type: Ready, status: "True", lastTransitionTime: {{ Now | Quote }}}]
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata:
  name: pod-finishes
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - {key: .metadata.deletionTimestamp, operator: DoesNotExist}
      - {key: .status.phase, operator: In, values: [Running]}
      - {key: .spec.restartPolicy, operator: NotIn, values: [Always]}
  next:
    statusTemplate: |
      phase: {{ if eq (index .spec.containers 0).image "fails" }}Failed{{ else }}Succeeded{{ end }}
      conditions: [{type: Ready, status: "False", lastTransitionTime: {{ Now | Quote }}}]
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata:
  name: pod-stops
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - {key: .metadata.deletionTimestamp, operator: Exists}
  delay: {durationMilliseconds: 200} # long enough for a test to see a wrong order
  next:
    delete: true
