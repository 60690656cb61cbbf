# The metric comes from prometheus-adapter, by the rule in ../prometheus-adapter.yaml.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: flawscope
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: flawscope}
  minReplicas: 2
  maxReplicas: 8
  metrics:
    - type: Pods
      pods:
        metric: {name: flawscope_queue_microseconds}
        target: {type: AverageValue, averageValue: "20000"}
  behavior:
    scaleDown: {stabilizationWindowSeconds: 600}
