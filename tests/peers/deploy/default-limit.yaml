# A container that names no CPU limit gets one of a single CPU.
apiVersion: v1
kind: LimitRange
metadata: {name: one-cpu}
spec:
  limits: [{type: Container, default: {cpu: 1}}]
