{{- $api := dict "root" . "role" "api" "target" "service" "args" (list "serve" "--host" "0.0.0.0") }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-api
  labels: {{- include "latentscan.labels" $api | nindent 4 }}
spec:
  replicas: {{ .Values.api.replicas }}
  selector:
    matchLabels: {{- include "latentscan.labels" $api | nindent 6 }}
  template:
    metadata:
      labels: {{- include "latentscan.labels" $api | nindent 8 }}
    spec: {{- include "latentscan.pod" $api | nindent 6 }}
          ports:
            - {name: http, containerPort: 8000}
          readinessProbe:
            httpGet: {path: /health, port: http}
            timeoutSeconds: 10
          livenessProbe:
            tcpSocket: {port: http}
            periodSeconds: 30
          lifecycle:
            preStop:
              sleep: {seconds: 5} # until the Service has stopped sending requests here
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-api
  labels: {{- include "latentscan.labels" $api | nindent 4 }}
spec:
  selector: {{- include "latentscan.labels" $api | nindent 4 }}
  ports:
    - {name: http, port: 8000, targetPort: http}
