apiVersion: v1
kind: Service
metadata:
  name: admitwatch
  namespace: admitwatch
  labels:
    app.kubernetes.io/name: admitwatch
spec:
  selector:
    app.kubernetes.io/name: admitwatch
  ports:
    - name: https
      port: 443
      targetPort: https
