apiVersion: apps/v1
kind: Deployment
metadata:
  name: admitwatch
  namespace: admitwatch
  labels:
    app.kubernetes.io/name: admitwatch
spec:
  # Each replica checks everything by itself. There is no leader: a broken webhook can block leases.
  replicas: 2
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  minReadySeconds: 5
  selector:
    matchLabels:
      app.kubernetes.io/name: admitwatch
  template:
    metadata:
      labels:
        app.kubernetes.io/name: admitwatch
    spec:
      serviceAccountName: admitwatch
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          # This is only a preference, so that a cluster with one node still runs both replicas.
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: admitwatch
          matchLabelKeys: [pod-template-hash]
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: admitwatch
          image: admitwatch
          args:
            - serve
            - --listen=0.0.0.0:8443
            # This port has no authentication, so it is on loopback: kubectl port-forward reaches
            # it, but other pods do not.
            - --http-listen=127.0.0.1:8080
            - --auth=kubernetes
            - --via=direct
            - --interval=30s
            - --log-format=json
            # A Service goes on routing to a pod for a moment after its SIGTERM.
            - --shutdown-delay=5s
          ports:
            - name: https
              containerPort: 8443
          readinessProbe:
            httpGet:
              scheme: HTTPS
              port: https
              path: /readyz
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet:
              scheme: HTTPS
              port: https
              path: /livez
            periodSeconds: 10
            timeoutSeconds: 3
            failureThreshold: 6
          resources:
            requests:
              cpu: 20m
              memory: 64Mi
            # No CPU limit: throttling would show as the webhooks' latency.
            limits:
              memory: 192Mi
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
