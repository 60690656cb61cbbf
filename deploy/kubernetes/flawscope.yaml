apiVersion: apps/v1
kind: Deployment
metadata:
  name: flawscope
spec:
  selector:
    matchLabels: {app: flawscope}
  template:
    metadata:
      labels: {app: flawscope}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9002"
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 30
      securityContext: {runAsNonRoot: true, fsGroup: 10001}
      containers:
        - name: flawscope
          image: flawscope:0.1
          resources:
            requests: {cpu: "2", memory: 6Gi}
            limits: {memory: 12Gi, nvidia.com/gpu: "1"}
          startupProbe: # With an empty cache, engines are built first.
            httpGet: {path: /ready, port: 9002}
            periodSeconds: 10
            failureThreshold: 180
          readinessProbe:
            httpGet: {path: /ready, port: 9002}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /ready, port: 9002}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            preStop: # until the load balancer has stopped sending
              sleep: {seconds: 5}
          volumeMounts:
            - {name: recipes, mountPath: /recipes, readOnly: true}
            - {name: cache, mountPath: /cache}
            - {name: shm, mountPath: /dev/shm}
        - name: gateway
          image: nginxinc/nginx-unprivileged:1.28
          ports:
            - {name: grpc, containerPort: 9001}
            - {name: metrics, containerPort: 9002}
          resources:
            requests: {cpu: 100m, memory: 64Mi}
            limits: {memory: 256Mi}
          lifecycle:
            preStop:
              sleep: {seconds: 12}
          volumeMounts:
            - {name: gateway, mountPath: /etc/nginx/nginx.conf, subPath: gateway.conf}
      volumes:
        - name: recipes
          persistentVolumeClaim: {claimName: flawscope-recipes, readOnly: true}
        - name: cache
          persistentVolumeClaim: {claimName: flawscope-cache}
        - name: shm
          emptyDir: {medium: Memory, sizeLimit: 2Gi}
        - name: gateway
          configMap: {name: flawscope-gateway}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: flawscope-recipes
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 10Gi}
---
# Shared, so that a new replica finds its engines built. Entries are keyed by GPU and TensorRT version.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: flawscope-cache
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 30Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: flawscope
spec:
  selector: {app: flawscope}
  ports:
    - {name: grpc, port: 8001, targetPort: grpc, appProtocol: kubernetes.io/h2c}
---
# The gateway has no authentication, so only pods and namespaces that you label can reach it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: flawscope
spec:
  podSelector:
    matchLabels: {app: flawscope}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {flawscope-client: "true"}
        - namespaceSelector:
            matchLabels: {flawscope-client: "true"}
