{{- if .Values.agent.enabled }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: stanchion-agent
  namespace: {{ .Release.Namespace }}
---
# An agent asks the API server for one thing: where the operator is.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: stanchion-agent
  namespace: {{ .Release.Namespace }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [stanchion-operator]
    verbs: [get]
  {{- if include "stanchion.openshift" . }}
  - apiGroups: [security.openshift.io]
    resources: [securitycontextconstraints]
    resourceNames: [stanchion-agent]
    verbs: [use]
  {{- end }}
---
{{ include "stanchion.binding" (list . "Role" "stanchion-agent" "agent") }}
{{- if include "stanchion.openshift" . }}
---
apiVersion: security.openshift.io/v1
kind: SecurityContextConstraints
metadata:
  name: stanchion-agent
allowHostDirVolumePlugin: true
allowHostIPC: true
allowHostNetwork: true
allowHostPID: true
allowHostPorts: false
allowPrivilegeEscalation: true
allowPrivilegedContainer: false
allowedCapabilities: {{ toJson .Values.agent.capabilities }}
readOnlyRootFilesystem: true
runAsUser: {type: RunAsAny}
seLinuxContext: {type: RunAsAny}
fsGroup: {type: RunAsAny}
supplementalGroups: {type: RunAsAny}
seccompProfiles: [runtime/default]
volumes: [hostPath, projected]
{{- end }}
{{- end }}
