{{- if .Values.deployment.enabled }}
{{- $workload := dict "root" . "component" "publisher" }}
{{- $selector := include "outboxd.selectorLabels" (list . "publisher") }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "outboxd.deploymentMetadata" (list . "publisher") | nindent 2 }}
spec:
  replicas: {{ int .Values.deployment.replicas }}
  # An old publisher hands its lanes back only when a new one has reached both servers.
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- $selector | nindent 6 }}
  template:
    metadata:
      {{- include "outboxd.podMetadata" $workload | nindent 6 }}
    spec:
      terminationGracePeriodSeconds: {{ int .Values.deployment.terminationGracePeriodSeconds }}
      {{- include "outboxd.podSettings" $workload | nindent 6 }}
      {{- if .Values.deployment.topologySpreadConstraints }}
      topologySpreadConstraints:
        {{- toYaml .Values.deployment.topologySpreadConstraints | nindent 8 }}
      {{- else if .Values.deployment.spread }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- $selector | nindent 14 }}
        {{- end }}
      {{- end }}
      containers:
        {{- include "outboxd.publisherContainer" $workload | nindent 8 }}
          {{- include "outboxd.readinessProbe" . | nindent 10 }}
{{- end }}
