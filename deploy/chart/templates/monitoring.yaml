{{- if and .Values.operator.enabled (include "stanchion.on" (list . .Values.operator.monitoring "monitoring.coreos.com/v1")) }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: stanchion-operator
  namespace: {{ .Release.Namespace }}
spec:
  selector:
    matchLabels: {{ include "stanchion.labels" "operator" }}
  endpoints:
    - port: metrics-co
      path: /metrics-co
      scheme: https
      tlsConfig:
        serverName: stanchion-operator
        ca: {configMap: {name: stanchion-operator, key: ca.crt}}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: stanchion
  namespace: {{ .Release.Namespace }}
spec:
  groups:
    - name: compliance
      rules:
        - alert: NonCompliant
          expr: compliance_operator_compliance_state{name=~".+"} > 0
          labels: {severity: warning}
          annotations:
            summary: The cluster is out of compliance
            description: {{ "The suite {{ $labels.name }} is NON-COMPLIANT, INCONSISTENT or in ERROR." | quote }}
{{- if include "stanchion.openshift" . }}
---
# Lets OpenShift's own Prometheus find the operator.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: stanchion-prometheus
  namespace: {{ .Release.Namespace }}
rules:
  - apiGroups: ["", discovery.k8s.io]
    resources: [services, endpoints, endpointslices, pods]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: stanchion-prometheus
  namespace: {{ .Release.Namespace }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: stanchion-prometheus}
subjects:
  - {kind: ServiceAccount, name: prometheus-k8s, namespace: openshift-monitoring}
{{- end }}
{{- end }}
