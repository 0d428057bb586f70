# Add this to an Argo CD application's manifests: a sync then starts only once the gate is open.
apiVersion: batch/v1
kind: Job
metadata:
  name: admitwatch-gate
  annotations:
    argocd.argoproj.io/hook: PreSync
    argocd.argoproj.io/sync-wave: "-100"
    argocd.argoproj.io/hook-delete-policy: BeforeHookCreation,HookSucceeded
spec:
  backoffLimit: 0
  # A broken webhook can block this Job's own pod. The deadline makes the Job fail in that case too.
  activeDeadlineSeconds: 120
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: gate
          image: curlimages/curl:8.11.1
          env:
            - name: NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
          command:
            - curl
            - --silent
            - --show-error
            - --fail-with-body
            - --fail-early
            - --write-out
            - \n
            - --max-time
            - "75"
            # The default certificate is self-signed, and no token is sent. See docs/guides/helm-in-ci.md.
            - --insecure
            # curl asks once for each resource. List those that your release writes, and those that their controllers do.
            - https://admitwatch.admitwatch.svc/gate?namespace=$(NAMESPACE)&resource={configmaps,secrets,serviceaccounts,services,persistentvolumeclaims,deployments.apps,replicasets.apps,statefulsets.apps,jobs.batch,pods}&wait=60s
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
