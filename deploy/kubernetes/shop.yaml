# An application with its sidecar, and the Valkey through which its pods learn as one.
# Put in your two images, make the Secret once, then apply:
#
#   kubectl create secret generic shop-banditd \
#     --from-literal=secret="$(openssl rand -hex 32)" \
#     --from-literal=admin-token="$(openssl rand -hex 32)" \
#     --from-literal=valkey-password="$(openssl rand -hex 32)"
#   kubectl apply -f deploy/kubernetes/shop.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: shop-banditd
data:
  experiments.toml: |
    [experiments.checkout-button]
    arms = ["blue", "green", "red"]
    window = "30m"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec:
  replicas: 3
  selector:
    matchLabels: {app.kubernetes.io/name: shop}
  template:
    metadata:
      labels: {app.kubernetes.io/name: shop}
    spec:
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: banditd
          image: banditd:0.1.0
          # A native sidecar: it starts before the application and stops after it.
          restartPolicy: Always
          args:
            - --listen=127.0.0.1:50051
            - --ops-listen=0.0.0.0:9464
            - --data-dir=/data/banditd
            - --experiments=/etc/banditd/config/experiments.toml
            - --secret-file=/etc/banditd/secrets/secret
            - --admin-token-file=/etc/banditd/secrets/admin-token
            - --valkey=redis://shop-valkey:6379
            - --valkey-password-file=/etc/banditd/secrets/valkey-password
            - --log-format=json
          env:
            - {name: BANDITCTL_TOKEN_FILE, value: /etc/banditd/secrets/admin-token}
          ports:
            - {name: banditd-ops, containerPort: 9464}
          startupProbe:
            httpGet: {path: /readyz, port: banditd-ops}
            periodSeconds: 1
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /readyz, port: banditd-ops}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: banditd-ops}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: banditd-data, mountPath: /data}
            - {name: banditd-config, mountPath: /etc/banditd/config, readOnly: true}
            - {name: banditd-secrets, mountPath: /etc/banditd/secrets, readOnly: true}
      containers:
        - name: shop
          image: shop:1.0.0
          env:
            - {name: BANDIT_ADDR, value: "127.0.0.1:50051"}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
      volumes:
        - {name: banditd-data, emptyDir: {}}
        - {name: banditd-config, configMap: {name: shop-banditd}}
        - {name: banditd-secrets, secret: {secretName: shop-banditd}}
---
apiVersion: v1
kind: Service
metadata:
  name: shop-valkey
spec:
  selector: {app.kubernetes.io/name: shop-valkey}
  ports:
    - {name: valkey, port: 6379}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: shop-valkey
spec:
  serviceName: shop-valkey
  selector:
    matchLabels: {app.kubernetes.io/name: shop-valkey}
  template:
    metadata:
      labels: {app.kubernetes.io/name: shop-valkey}
    spec:
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        fsGroup: 999
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: valkey
          image: valkey/valkey:9
          command: [valkey-server]
          # When it is full it must refuse writes, which pods then queue, and never evict.
          args: [--dir, /data, --appendonly, "yes", --maxmemory, 256mb,
                 --maxmemory-policy, noeviction, --requirepass, $(PASSWORD)]
          env:
            - name: PASSWORD
              valueFrom:
                secretKeyRef: {name: shop-banditd, key: valkey-password}
          ports:
            - {name: valkey, containerPort: 6379}
          readinessProbe:
            tcpSocket: {port: valkey}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 2Gi}
