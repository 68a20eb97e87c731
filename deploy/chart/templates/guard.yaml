{{- if .Values.guard.enabled }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: stanchion-guard
  namespace: {{ .Release.Namespace }}
  labels: {{ include "stanchion.labels" "guard" }}
spec:
  replicas: {{ .Values.guard.replicas }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {{ include "stanchion.labels" "guard" }}
  template:
    metadata:
      labels: {{ include "stanchion.labels" "guard" }}
    spec:
      {{- include "stanchion.pod" (list . "guard") | nindent 6 }}
      {{- include "stanchion.restrictedPod" . | nindent 6 }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{ include "stanchion.labels" "guard" }}
      containers:
        - {{ include "stanchion.container" (list . "guard") | indent 10 | trim }}
          {{- include "stanchion.restrictedContainer" . | nindent 10 }}
          args:
            - guard
            - --listen={{ .Values.listenAddress }}:9443
            - --health-listen={{ .Values.listenAddress }}:8080
            - {{ print "--kinds=" (join "," .Values.guard.kinds) | quote }}
            - --cluster-install={{ .Values.guard.clusterInstall | default "off" }}
            - --owner-cluster-role=stanchion-guard
          env:
            - {name: STANCHION_LOG, value: {{ quote .Values.logLevel }}}
          ports:
            - {name: https, containerPort: 9443}
            - {name: health, containerPort: 8080}
---
apiVersion: v1
kind: Service
metadata:
  name: stanchion-guard
  namespace: {{ .Release.Namespace }}
  labels: {{ include "stanchion.labels" "guard" }}
spec:
  selector: {{ include "stanchion.labels" "guard" }}
  ports:
    - {name: https, port: 443, targetPort: https}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: stanchion-guard
  namespace: {{ .Release.Namespace }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{ include "stanchion.labels" "guard" }}
{{- end }}
