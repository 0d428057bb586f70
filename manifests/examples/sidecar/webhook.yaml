# A placeholder for the webhook that you already run.
apiVersion: v1
kind: Service
metadata:
  name: webhook
  namespace: policy-system
spec:
  selector:
    app: webhook
  ports:
    - name: https
      port: 443
      # Use a port name, so that pods with and without the proxy can map it to different ports.
      targetPort: https
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: webhook
  namespace: policy-system
spec:
  replicas: 2
  selector:
    matchLabels:
      app: webhook
  template:
    metadata:
      labels:
        app: webhook
    spec:
      containers:
        - name: webhook
          image: your-webhook
          ports:
            - name: https
              containerPort: 9443
          volumeMounts:
            - name: tls
              mountPath: /tls
              readOnly: true
      volumes:
        - name: tls
          secret:
            secretName: webhook-tls
