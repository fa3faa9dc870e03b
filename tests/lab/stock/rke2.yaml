---
# What a new RKE2 cluster runs besides its static pods. Labels, placement and emptyDirs are as in its charts.
# The programs are busybox, and the probes are more frequent, so that the hold after each restart stays short.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: rke2-canal, namespace: kube-system}
spec:
  selector:
    matchLabels: {k8s-app: canal}
  template:
    metadata:
      labels: {k8s-app: canal}
    spec:
      hostNetwork: true
      priorityClassName: system-node-critical
      terminationGracePeriodSeconds: 0
      tolerations:
        - {operator: Exists, effect: NoSchedule}
        - {operator: Exists, effect: NoExecute}
      initContainers:
        - {name: install-cni, image: "busybox:stable", command: ["true"]}
      containers:
        - name: calico-node
          image: busybox:stable
          command: [sh, -c, "echo ok >/tmp/readiness; trap exit TERM; httpd -f -p 9099 -h /tmp & wait"]
          readinessProbe:
            httpGet: {host: 127.0.0.1, path: /readiness, port: 9099}
            periodSeconds: 2
        - {name: kube-flannel, image: "busybox:stable"}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: rke2-coredns-rke2-coredns, namespace: kube-system}
spec:
  replicas: 2
  selector:
    matchLabels: {k8s-app: kube-dns}
  template:
    metadata:
      labels: {k8s-app: kube-dns}
    spec:
      priorityClassName: system-cluster-critical
      nodeSelector: {kubernetes.io/os: linux}
      tolerations:
        - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
        - {key: node-role.kubernetes.io/etcd, operator: Exists, effect: NoExecute}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchExpressions:
                  - {key: k8s-app, operator: In, values: [kube-dns]}
      containers:
        - name: coredns
          image: busybox:stable
          command: [sh, -c, "echo ok >/tmp/ready; trap exit TERM; httpd -f -p 8181 -h /tmp & wait"]
          readinessProbe:
            httpGet: {path: /ready, port: 8181}
            periodSeconds: 2
---
apiVersion: v1
kind: Service
metadata: {name: rke2-coredns-rke2-coredns, namespace: kube-system}
spec:
  selector: {k8s-app: kube-dns}
  ports:
    - {port: 53, protocol: UDP}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: rke2-coredns-rke2-coredns-autoscaler, namespace: kube-system}
spec:
  selector:
    matchLabels: {k8s-app: kube-dns-autoscaler}
  template:
    metadata:
      labels: {k8s-app: kube-dns-autoscaler}
    spec:
      priorityClassName: system-cluster-critical
      containers:
        - {name: autoscaler, image: "busybox:stable"}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: rke2-metrics-server, namespace: kube-system}
spec:
  selector:
    matchLabels: &metrics-server
      app: rke2-metrics-server
      app.kubernetes.io/name: rke2-metrics-server
      app.kubernetes.io/instance: rke2-metrics-server
  template:
    metadata:
      labels: *metrics-server
    spec:
      priorityClassName: system-cluster-critical
      nodeSelector: {kubernetes.io/os: linux}
      containers:
        - name: metrics-server
          image: busybox:stable
          command: [sh, -c, "echo ok >/tmp/readyz; trap exit TERM; httpd -f -p 10250 -h /tmp & wait"]
          readinessProbe:
            httpGet: {path: /readyz, port: 10250}
            periodSeconds: 2
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata: {name: rke2-metrics-server, namespace: kube-system}
spec:
  selector: {app.kubernetes.io/name: rke2-metrics-server}
  ports:
    - {port: 443, targetPort: 10250}
---
apiVersion: batch/v1
kind: Job
metadata: {name: helm-install-rke2-canal, namespace: kube-system}
spec:
  backoffLimit: 1000
  template:
    spec:
      hostNetwork: true
      restartPolicy: OnFailure
      nodeSelector: {node-role.kubernetes.io/control-plane: "true"}
      containers:
        - {name: helm, image: "busybox:stable", command: ["true"], volumeMounts: [{name: tmp, mountPath: /tmp}]}
      volumes:
        - {name: tmp, emptyDir: {medium: Memory}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: helm-install-rke2-metrics-server, namespace: kube-system}
spec:
  backoffLimit: 1000
  template:
    spec:
      restartPolicy: OnFailure
      containers:
        - {name: helm, image: "busybox:stable", command: ["true"], volumeMounts: [{name: tmp, mountPath: /tmp}]}
      volumes:
        - {name: tmp, emptyDir: {medium: Memory}}
