apiVersion: v1
kind: Service
metadata:
  {{- include "admitwatch.metadata" (list . "") | nindent 2 }}
spec:
  selector:
    {{- include "admitwatch.selector" . | nindent 4 }}
  ports:
    - name: https
      port: 443
      targetPort: https
