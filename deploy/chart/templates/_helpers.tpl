{{- define "stanchion.image" -}}
{{- $repository := required "set image.repository to where you pushed the image" .Values.image.repository -}}
{{- if .Values.image.digest -}}
{{ $repository }}@{{ .Values.image.digest }}
{{- else -}}
{{ $repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end -}}
{{- end }}

{{/* Not empty if a true/false/auto setting is on. Takes the root, the setting and the API that auto looks for. */}}
{{- define "stanchion.on" -}}
{{- $setting := toString (index . 1) -}}
{{- if or (eq $setting "true") (and (eq $setting "auto") ((first .).Capabilities.APIVersions.Has (last .))) }}on{{ end -}}
{{- end }}

{{- define "stanchion.openshift" -}}
{{ include "stanchion.on" (list . .Values.openshift "security.openshift.io/v1") }}
{{- end }}

{{/* Takes the component's name. */}}
{{- define "stanchion.labels" -}}
{app.kubernetes.io/name: stanchion, app.kubernetes.io/component: {{ . }}}
{{- end }}

{{/* The parts of a pod that all components share. Takes the root and the component's name. */}}
{{- define "stanchion.pod" -}}
{{- $values := get (first .).Values (last .) -}}
serviceAccountName: stanchion-{{ last . }}
enableServiceLinks: false
nodeSelector: {{ merge (dict "kubernetes.io/os" "linux") $values.nodeSelector | toJson }}
{{- $tolerations := $values.tolerations }}
{{- if and (first .).Values.pools.enabled (eq (last .) "operator") }}
{{- /* The operator lifts its own cordons, so one must not keep it from running. */}}
{{- $tolerations = append $tolerations (dict "key" "node.kubernetes.io/unschedulable" "operator" "Exists") }}
{{- end }}
tolerations: {{ toJson $tolerations }}
{{- with $values.priorityClassName }}
priorityClassName: {{ quote . }}
{{- end }}
{{- with (first .).Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Takes the root and the component's name. */}}
{{- define "stanchion.container" -}}
name: {{ last . }}
image: {{ include "stanchion.image" (first .) | quote }}
imagePullPolicy: {{ (first .).Values.image.pullPolicy }}
resources: {{ (get (first .).Values (last .)).resources | toJson }}
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}

{{/* The restricted Pod Security Standard. OpenShift assigns the user and group itself. */}}
{{- define "stanchion.restrictedPod" -}}
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
  {{- if not (include "stanchion.openshift" .) }}
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  {{- end }}
{{- end }}

{{- define "stanchion.restrictedContainer" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
livenessProbe: {httpGet: {path: /healthz, port: health}, timeoutSeconds: 5, failureThreshold: 6}
readinessProbe: {httpGet: {path: /readyz, port: health}, timeoutSeconds: 5, periodSeconds: 2}
{{- end }}

{{/* Binds a role to a component. Takes the root, Role or ClusterRole, the role's name, the component,
and for a Role in another namespace, that namespace. */}}
{{- define "stanchion.binding" -}}
{{- $root := first . -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ index . 1 }}Binding
metadata:
  name: {{ index . 2 }}
  {{- if eq (index . 1) "Role" }}
  namespace: {{ ternary (last .) $root.Release.Namespace (eq (len .) 5) }}
  {{- end }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ index . 1 }}, name: {{ index . 2 }}}
subjects:
  - {kind: ServiceAccount, name: stanchion-{{ index . 3 }}, namespace: {{ $root.Release.Namespace }}}
{{- end }}
