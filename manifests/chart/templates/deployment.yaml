apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "admitwatch.metadata" (list . "") | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  minReadySeconds: 5
  selector:
    matchLabels:
      {{- include "admitwatch.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "admitwatch.labels" (list . (omit (.Values.podLabels | default dict) "app.kubernetes.io/name" "app.kubernetes.io/instance")) | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- include "admitwatch.strings" . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "admitwatch.name" . }}
      enableServiceLinks: false
      {{- range $field, $value := pick .Values "affinity" "imagePullSecrets" "priorityClassName" "tolerations" }}
      {{- if $value }}
      {{- dict $field $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector:
        {{- include "admitwatch.strings" . | nindent 8 }}
      {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "admitwatch.selector" . | nindent 14 }}
          matchLabelKeys: [pod-template-hash]
      # OpenShift assigns a user id, and refuses a pod that names its own. Elsewhere the image's is used.
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: admitwatch
          {{- with .Values.image }}
          {{- if .digest }}
          image: {{ printf "%s@%s" .repository .digest | quote }}
          {{- else }}
          image: {{ printf "%s:%s" .repository (include "admitwatch.text" (.tag | default $.Chart.AppVersion)) | quote }}
          {{- end }}
          imagePullPolicy: {{ .pullPolicy }}
          {{- end }}
          args:
            - serve
            - --listen=0.0.0.0:8443
            - --http-listen=127.0.0.1:8080
            - --auth=kubernetes
            - --via=direct
            - --interval=30s
            - --log-format=json
            - --shutdown-delay=5s
            {{- if (.Values.certManager).enabled }}
            - --tls-cert=/etc/admitwatch/tls/tls.crt
            - --tls-key=/etc/admitwatch/tls/tls.key
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ include "admitwatch.text" . | quote }}
            {{- end }}
          ports:
            - name: https
              containerPort: 8443
          readinessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /readyz}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /livez}
            periodSeconds: 10
            timeoutSeconds: 3
            failureThreshold: 6
          {{- with .Values.resources }}
          resources:
            {{- range $kind, $amounts := . }}
            {{ $kind }}:
              {{- range $resource, $amount := $amounts }}
              {{- if not (kindIs "invalid" $amount) }}
              {{- dict $resource $amount | toYaml | nindent 14 }}
              {{- end }}
              {{- end }}
            {{- end }}
          {{- end }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
      {{- if (.Values.certManager).enabled }}
          volumeMounts:
            - name: tls
              mountPath: /etc/admitwatch/tls
              readOnly: true
      volumes:
        - name: tls
          secret:
            secretName: {{ include "admitwatch.name" . }}-tls
      {{- end }}
