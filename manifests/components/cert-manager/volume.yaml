apiVersion: apps/v1
kind: Deployment
metadata:
  name: admitwatch
  namespace: admitwatch
spec:
  template:
    spec:
      containers:
        - name: admitwatch
          volumeMounts:
            - name: tls
              mountPath: /etc/admitwatch/tls
              readOnly: true
      volumes:
        - name: tls
          secret:
            secretName: admitwatch-tls
