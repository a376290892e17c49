# One lqrouter with its own volume. docs/deploy.md says what to fill in.
apiVersion: v1
kind: ConfigMap
metadata:
  name: lqrouter
data:
  config.toml: |
    [server]
    admin_listen = "0.0.0.0:8001"

    [schema]
    migrations = "."
  0001_schema.surql: |
    DEFINE TABLE notes PERMISSIONS FOR select, create, update, delete WHERE owner = $auth;
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: lqrouter
spec:
  serviceName: lqrouter
  # More than one needs [follow] or [cluster]: otherwise each would have data of its own.
  replicas: 1
  selector:
    matchLabels: { app: lqrouter }
  template:
    metadata:
      labels: { app: lqrouter }
    spec:
      automountServiceAccountToken: false
      # Longer than server.drain_timeout.
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: lqrouter
          image: registry.example/lqrouter:0.1.0
          ports:
            - { name: live, containerPort: 8000 }
            - { name: admin, containerPort: 8001 }
          envFrom:
            - secretRef: { name: lqrouter }
          # The probes use the admin port, which still answers when users fill limits.connections.
          startupProbe:
            # The port opens after recovery and the migrations.
            httpGet: { path: /health, port: admin }
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: { path: /health, port: admin }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /ready, port: admin }
            periodSeconds: 5
            timeoutSeconds: 5
          volumeMounts:
            - { name: config, mountPath: /etc/lqrouter, readOnly: true }
            - { name: data, mountPath: /var/lib/lqrouter }
          resources:
            requests: { cpu: "1", memory: 2Gi }
            # The caches and budgets size themselves to this.
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
      volumes:
        - name: config
          configMap: { name: lqrouter }
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 20Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: lqrouter
spec:
  selector: { app: lqrouter }
  ports:
    - { name: live, port: 8000, targetPort: live }
