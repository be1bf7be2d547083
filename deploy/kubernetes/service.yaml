apiVersion: v1
kind: Service
metadata:
  name: lodserve
  labels:
    app.kubernetes.io/name: lodserve
spec:
  selector:
    app.kubernetes.io/name: lodserve
  ports:
    - name: http
      port: 8000
      targetPort: http
