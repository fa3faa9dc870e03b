---
# Two pods that an eviction would hurt: one keeps its data in an emptyDir, and one is a Job on its last try.
apiVersion: v1
kind: Namespace
metadata:
  name: noderoll-fragile
  labels: {pod-security.kubernetes.io/enforce: baseline}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: store, namespace: noderoll-fragile}
spec:
  selector:
    matchLabels: {app: store}
  template:
    metadata:
      labels: {app: store}
    spec:
      containers:
        - name: store
          image: busybox:stable
          command: [sh, -c, "trap exit TERM; sleep 2147483647 & wait"]
          volumeMounts:
            - {name: data, mountPath: /data}
      volumes:
        - {name: data, emptyDir: {}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: export, namespace: noderoll-fragile}
spec:
  backoffLimit: 0
  template:
    metadata:
      labels: {app: export}
    spec:
      restartPolicy: Never
      containers:
        # It works until the check writes a file. That emptyDir is scratch, so it is not what keeps the pod in place.
        - name: export
          image: busybox:stable
          command: [sh, -c, "trap 'exit 1' TERM; until [ -e /tmp/finish ]; do sleep 1; done"]
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
