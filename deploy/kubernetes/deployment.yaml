# Needs the Secret lodserve, with an api-key, and the PersistentVolumeClaim lodserve-models.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: lodserve
  labels:
    app.kubernetes.io/name: lodserve
spec:
  # No replicas: the autoscaler owns that number.
  selector:
    matchLabels:
      app.kubernetes.io/name: lodserve
  strategy:
    rollingUpdate:
      maxUnavailable: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/name: lodserve
    spec:
      automountServiceAccountToken: false
      # Or the Service, being called lodserve, would set LODSERVE_PORT to tcp://ADDRESS:8000.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 40  # the preStop pause, then LODSERVE_SHUTDOWN_TIMEOUT
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: lodserve
      containers:
        - name: lodserve
          image: lodserve
          ports:
            - name: http
              containerPort: 8000
          env:
            - name: LODSERVE_API_KEY
              valueFrom:
                secretKeyRef:
                  name: lodserve
                  key: api-key
            # Well below the memory limit, so that overload is a 503 and not a killed pod.
            - name: LODSERVE_MAX_INFLIGHT_BYTES
              value: 768MiB
            - name: LODSERVE_MAX_TENSOR_BYTES
              value: 512MiB
          resources:
            requests:
              cpu: "1"
              memory: 2Gi
            limits:
              cpu: "1"  # and as many kernel threads
              memory: 2Gi
          startupProbe:
            httpGet:
              path: /health
              port: http
            periodSeconds: 2
            failureThreshold: 90
          readinessProbe:
            httpGet:
              path: /health
              port: http
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet:
              path: /health
              port: http
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            # Requests keep coming until every node has heard that the pod is going.
            preStop:
              exec:
                command: [sleep, "5"]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: models
              mountPath: /models
              readOnly: true
            - name: tmp
              mountPath: /tmp
      volumes:
        - name: models
          persistentVolumeClaim:
            claimName: lodserve-models
            readOnly: true
        - name: tmp
          emptyDir:
            sizeLimit: 256Mi
