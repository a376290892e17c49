# lqrouter in each pod of an application, following its PostgreSQL. docs/deploy.md says what to fill in.
apiVersion: v1
kind: ConfigMap
metadata:
  name: app-lqrouter
data:
  config.toml: |
    [server]
    admin_listen = "0.0.0.0:8001"

    [schema]
    migrations = "."

    [follow]
    tables = ["public.notes"]
    # The data goes with the pod, so its slot must too.
    temporary_slot = true
  0001_permissions.surql: |
    DEFINE TABLE OVERWRITE notes PERMISSIONS FOR select WHERE owner = record::id($auth);
  # A pod is not ready while any of its containers is down, so the container must outlive the daemon.
  supervise.sh: |
    trap 'kill $child; wait $child; exit $?' TERM
    while true; do
      lqrouter serve & child=$!
      wait $child
      sleep 2 & child=$!
      wait $child
    done
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: app
spec:
  replicas: 2
  selector:
    matchLabels: { app: app }
  template:
    metadata:
      labels: { app: app }
    spec:
      securityContext:
        fsGroup: 10001
      containers:
        - name: app
          image: registry.example/app:1.0.0
          ports:
            - { name: http, containerPort: 3000 }
          readinessProbe:
            httpGet: { path: /, port: http }
        # It has no probes: any that failed would take the application out of its Service too.
        # Alert on lqrouter_ready instead.
        - name: lqrouter
          image: registry.example/lqrouter:0.1.0
          command: [sh, supervise.sh]
          ports:
            - { name: live, containerPort: 8000 }
            - { name: admin, containerPort: 8001 }
          envFrom:
            - secretRef: { name: lqrouter }
          volumeMounts:
            - { name: lqrouter-config, mountPath: /etc/lqrouter, readOnly: true }
            - { name: lqrouter-data, mountPath: /var/lib/lqrouter }
          resources:
            requests: { cpu: 250m, memory: 1Gi }
            # The caches and budgets size themselves to this.
            limits: { memory: 1Gi }
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
      volumes:
        - name: lqrouter-config
          configMap: { name: app-lqrouter }
        - name: lqrouter-data
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: app
spec:
  selector: { app: app }
  ports:
    - { name: http, port: 80, targetPort: http }
    - { name: live, port: 8000, targetPort: live }
