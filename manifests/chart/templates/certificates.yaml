{{- if (.Values.certManager).enabled }}
{{- $name := include "admitwatch.name" . }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "admitwatch.metadata" (list . "-self-signed") | nindent 2 }}
spec:
  selfSigned: {}
---
# admitwatch has its own CA, so that clients need no change when its certificate is renewed.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "admitwatch.metadata" (list . "-ca") | nindent 2 }}
spec:
  isCA: true
  commonName: admitwatch-ca
  secretName: {{ $name }}-ca
  duration: 87600h
  # The key is kept on renewal, so that the renewed CA still verifies the certificate in use.
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef:
    name: {{ $name }}-self-signed
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "admitwatch.metadata" (list . "-ca") | nindent 2 }}
spec:
  ca:
    secretName: {{ $name }}-ca
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "admitwatch.metadata" (list . "") | nindent 2 }}
spec:
  secretName: {{ $name }}-tls
  dnsNames:
    - {{ include "admitwatch.host" . }}
    - {{ include "admitwatch.host" . }}.cluster.local
  usages: [digital signature, server auth]
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  issuerRef:
    name: {{ $name }}-ca
{{- end }}
