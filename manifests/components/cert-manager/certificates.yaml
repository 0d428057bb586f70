# admitwatch has its own CA, so that clients need no change when its certificate is renewed.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: admitwatch-self-signed
  namespace: admitwatch
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: admitwatch-ca
  namespace: admitwatch
spec:
  isCA: true
  commonName: admitwatch-ca
  secretName: admitwatch-ca
  duration: 87600h
  privateKey:
    algorithm: ECDSA
    size: 256
    # Keep the key on renewal, so that the renewed CA still verifies the certificate in use.
    rotationPolicy: Never
  issuerRef:
    name: admitwatch-self-signed
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: admitwatch-ca
  namespace: admitwatch
spec:
  ca:
    secretName: admitwatch-ca
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: admitwatch
  namespace: admitwatch
spec:
  secretName: admitwatch-tls
  dnsNames:
    - admitwatch.admitwatch.svc
    - admitwatch.admitwatch.svc.cluster.local
  usages: [digital signature, server auth]
  privateKey:
    algorithm: ECDSA
    size: 256
    rotationPolicy: Always
  issuerRef:
    name: admitwatch-ca
