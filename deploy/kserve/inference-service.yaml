apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: lac
spec:
  predictor:
    model:
      runtime: lodserve
      protocolVersion: v2
      modelFormat:
        name: paddle
      storageUri: pvc://lodserve-models/lac
