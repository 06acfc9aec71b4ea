{{- $scoring := dict "role" "worker" "target" (ternary "cuda" "cpu" .Values.worker.gpu) }}
{{- $_ := set $scoring "args" (list "worker" "--only" "score") }}
{{- $_ := set $scoring "backlog" "latentscan_backlog_documents" }}
{{- $extracting := dict "role" "extraction" "target" "service" }}
{{- $_ := set $extracting "args" (list "worker" "--only" "extract") }}
{{- $_ := set $extracting "backlog" "latentscan_backlog_files" }}
{{- $_ := set $extracting "env" (dict "LATENTSCAN_EXTRACT_PROCESSES" .Values.extraction.processes) }}

{{- range $worker := list $scoring $extracting }}
{{- $_ := set $worker "root" $ }}
{{- $own := index $.Values .role }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $.Release.Name }}-{{ .role }}
  labels: {{- include "latentscan.labels" . | nindent 4 }}
spec:
  {{- if not $own.scaling.enabled }}
  replicas: {{ $own.replicas }}
  {{- end }}
  {{- if eq .target "cuda" }}
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1} # there may be no spare GPU
  {{- end }}
  selector:
    matchLabels: {{- include "latentscan.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "latentscan.labels" . | nindent 8 }}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9464"}
    spec: {{- include "latentscan.pod" . | nindent 6 }}
          ports:
            - {name: metrics, containerPort: 9464}
          readinessProbe:
            httpGet: {path: /health, port: metrics}
            timeoutSeconds: 10
          # Not /health: a restart does not cure an outage of Redis or Postgres.
          livenessProbe:
            tcpSocket: {port: metrics}
            periodSeconds: 30
            failureThreshold: 10
{{- if $own.scaling.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: {{ $.Release.Name }}-{{ .role }}
  labels: {{- include "latentscan.labels" . | nindent 4 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ $.Release.Name }}-{{ .role }}}
  minReplicas: {{ max 1 $own.replicas }} # the workers themselves report the backlog
  maxReplicas: {{ $own.scaling.maxReplicas }}
  metrics:
    - type: External
      external:
        metric: {name: {{ .backlog }}}
        target: {type: AverageValue, averageValue: {{ int64 $own.scaling.backlogPerReplica | quote }}}
{{- end }}
{{- end }}
