# The port name that the Service targets moves to the proxy. Old pods are called directly and new
# ones through the proxy, so neither the rollout nor its undo leaves a gap.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: webhook
  namespace: policy-system
spec:
  template:
    spec:
      containers:
        - name: webhook
          ports:
            # If this container's probes use the old name, change them too.
            - name: https-direct
              containerPort: 9443
          lifecycle:
            # The webhook must outlive the proxy's drain. Needs Kubernetes 1.30.
            preStop:
              sleep:
                seconds: 10
        - name: admitwatch
          image: admitwatch
          args:
            - proxy
            - --tls-cert=/etc/admitwatch/tls/tls.crt
            - --tls-key=/etc/admitwatch/tls/tls.key
            - --upstream=https://127.0.0.1:9443
            # If the Secret has no ca.crt, give tls.crt: the webhook's own certificate will do.
            - --upstream-ca=/etc/admitwatch/tls/ca.crt
            - --upstream-server-name=webhook.policy-system.svc
            # One for each clientConfig.service.path. The webhook sees every call come from loopback,
            # so its other paths, such as /debug/pprof, must stay closed.
            - --relay-path=/admit
            # The webhook's timeoutSeconds, or the longest if it has several.
            - --timeout-seconds=10
            - --log-format=json
          ports:
            - name: https
              containerPort: 7443
            - name: admitwatch
              containerPort: 7080
          # This stalls the rollout if --listen and the port above differ.
          startupProbe:
            tcpSocket:
              port: https
            periodSeconds: 2
            failureThreshold: 30
          readinessProbe:
            httpGet:
              port: admitwatch
              path: /readyz
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet:
              port: admitwatch
              path: /livez
            timeoutSeconds: 3
            failureThreshold: 6
          resources:
            requests:
              cpu: 10m
              memory: 32Mi
            # Room for --max-buffered-mib and every connection. A CPU limit would slow each write.
            limits:
              memory: 384Mi
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
            seccompProfile:
              type: RuntimeDefault
          volumeMounts:
            - name: tls
              mountPath: /etc/admitwatch/tls
              readOnly: true
