# A serving certificate that clients can verify. List this after the prometheus-operator component.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - certificates.yaml
patches:
  - target:
      kind: Deployment
      name: admitwatch
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --tls-cert=/etc/admitwatch/tls/tls.crt
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --tls-key=/etc/admitwatch/tls/tls.key
  - path: volume.yaml
  - target:
      kind: ServiceMonitor
      name: admitwatch
    patch: |
      - op: replace
        path: /spec/endpoints/0/tlsConfig
        value:
          serverName: admitwatch.admitwatch.svc
          ca:
            secret:
              name: admitwatch-tls
              key: ca.crt
