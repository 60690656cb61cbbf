apiVersion: apps/v1
kind: Deployment
metadata:
  name: flawscope
spec:
  strategy: # A new pod needs a GPU, so an old one makes way first.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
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
      initContainers:
        - name: own-volumes # By default, fsGroup is not applied to a ReadWriteMany claim.
          image: flawscope:0.2
          command: [sh, -c, 'install -d -o 10001 -g 10001 /cache "/records/$POD" || echo "User 10001 must be able to write both."']
          env:
            - name: POD
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
          securityContext:
            runAsUser: 0
            runAsNonRoot: false
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL], add: [CHOWN, FOWNER, DAC_OVERRIDE]}
          volumeMounts:
            - {name: cache, mountPath: /cache}
            - {name: records, mountPath: /records}
      containers:
        - name: flawscope
          image: flawscope:0.2
          env:
            - name: POD
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
          ports:
            - {name: grpc, containerPort: 8001}
            - {name: console, containerPort: 8080} # Each pod has its own, so it is in no Service.
            - {name: metrics, containerPort: 9002}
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
            - {name: secrets, mountPath: /secrets, readOnly: true}
            - {name: records, mountPath: /records, subPathExpr: $(POD)}
            - {name: shm, mountPath: /dev/shm}
      volumes:
        - name: recipes
          persistentVolumeClaim: {claimName: flawscope-recipes, readOnly: true}
        - name: cache
          persistentVolumeClaim: {claimName: flawscope-cache}
        - name: shm
          emptyDir: {medium: Memory, sizeLimit: 2Gi}
        - name: secrets # tls.crt, tls.key and token
          secret: {secretName: flawscope, defaultMode: 288}
        - name: records
          persistentVolumeClaim: {claimName: flawscope-records}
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
# A folder for each pod, since SQLite cannot be shared between machines. It outlives the pod.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: flawscope-records
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 100Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: flawscope
spec:
  selector: {app: flawscope}
  ports:
    - {name: grpc, port: 8001, targetPort: grpc}
---
# Metrics need no token, so only Prometheus, and pods and namespaces that you label, can reach a pod.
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
    - from: # Prometheus, which the autoscaler depends on. Change the name if it runs in another namespace.
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
      ports:
        - {port: 9002}
