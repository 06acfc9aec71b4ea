{{- $migration := dict "root" . "role" "migration" "target" "service" "args" (list "db" "upgrade") }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-migration
  labels: {{- include "latentscan.labels" $migration | nindent 4 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 3
  template:
    metadata:
      labels: {{- include "latentscan.labels" $migration | nindent 8 }}
    spec: {{- include "latentscan.pod" $migration | nindent 6 }}
      restartPolicy: Never
