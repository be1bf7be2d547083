apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: lodserve
  labels:
    app.kubernetes.io/name: lodserve
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: lodserve
