{{- define "latentscan.labels" -}}
app.kubernetes.io/name: latentscan
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
app.kubernetes.io/component: {{ .role }}
{{- end }}

{{/*
What all pods share. It takes root, role, target (of the Dockerfile), args and optionally env, and ends inside the
container, so that the caller can add ports and probes.
*/}}
{{- define "latentscan.pod" -}}
{{- $values := .root.Values }}
{{- $own := index $values .role }}
{{- $resources := deepCopy $own.resources }}
{{- if eq .target "cuda" }}
{{- $resources = merge $resources (dict "limits" (dict "nvidia.com/gpu" 1)) }}
{{- end }}
{{- $defaults := dict "LATENTSCAN_LOG_FORMAT" "json" "LATENTSCAN_METRICS_HOST" "0.0.0.0" -}}
enableServiceLinks: false # their variables would collide with LATENTSCAN_* settings
automountServiceAccountToken: false
shareProcessNamespace: true # so that the pause container reaps orphaned processes
terminationGracePeriodSeconds: 45 # the batch in hand finishes
{{- with $values.serviceAccount }}
serviceAccountName: {{ . | quote }}
{{- end }}
imagePullSecrets: {{ toJson $values.image.pullSecrets }}
nodeSelector: {{ toJson ($own.nodeSelector | default dict) }}
tolerations: {{ toJson ($own.tolerations | default list) }}
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  seccompProfile: {type: RuntimeDefault}
volumes:
  - {name: scratch, emptyDir: {}}
  - {name: bundles, emptyDir: {}}
containers:
  - name: {{ .role }}
    {{- $repository := required "Set image.repository to where you pushed the images." $values.image.repository }}
    image: "{{ $repository }}:{{ $values.image.version | default .root.Chart.AppVersion }}-{{ .target }}"
    args: {{ toJson .args }}
    envFrom:
      - secretRef:
          name: {{ required "Set secret to the name of the Secret that holds the URLs." $values.secret | quote }}
    env:
      - name: OMP_NUM_THREADS # or torch starts one for each of the node's cores
        valueFrom: {resourceFieldRef: {resource: limits.cpu}}
      {{- range $name, $value := mergeOverwrite $defaults (.env | default dict) $values.settings }}
      {{- /* toJson, because Helm would otherwise write 1000000 as 1e+06 */}}
      - {name: {{ $name | quote }}, value: {{ ternary $value (toJson $value) (kindIs "string" $value) | quote }}}
      {{- end }}
    resources: {{ toJson $resources }}
    securityContext:
      allowPrivilegeEscalation: false
      capabilities: {drop: [ALL]}
      readOnlyRootFilesystem: {{ eq .target "service" }} # a scoring worker may have to download a model
    volumeMounts:
      - {name: scratch, mountPath: /tmp}
      - {name: bundles, mountPath: /var/cache/latentscan}
{{- end }}
