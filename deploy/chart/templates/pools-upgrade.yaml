{{- /* Without its operator and agent, a node in the middle of an update would stay cordoned. */}}
{{- $api := "machineconfiguration.openshift.io/v1" }}
{{- $served := and .Values.pools.enabled .Values.operator.enabled .Values.agent.enabled }}
{{- if and .Release.IsUpgrade (not $served) (.Capabilities.APIVersions.Has $api) (lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" "stanchion-pools") }}
{{- range (lookup $api "MachineConfigPool" "" "").items }}
{{- $pool := .metadata.name }}
{{- range dig "status" "turns" list . }}
{{- $state := dig "metadata" "annotations" "machineconfiguration.openshift.io/state" "" (lookup "v1" "Node" "" .node) }}
{{- if or (not .failed) (has $state (list "Working" "Rebooting")) }}
{{- fail (printf "node %s is updating, so pools, the operator and the agent must stay on. Keep them with --reset-then-reuse-values, or pause the pool %s and wait for the node" .node $pool) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
