---
# What a new k3s cluster runs. Each add-on has one replica, with the labels, strategy and emptyDirs that k3s gives it.
# Only Traefik's strategy allows a surge. The programs are busybox, and Traefik's probe is more frequent.
apiVersion: apps/v1
kind: Deployment
metadata: {name: coredns, namespace: kube-system}
spec:
  strategy:
    rollingUpdate: {maxUnavailable: 1}
  selector:
    matchLabels: {k8s-app: kube-dns}
  template:
    metadata:
      labels: {k8s-app: kube-dns}
    spec:
      priorityClassName: system-cluster-critical
      nodeSelector: {kubernetes.io/os: linux}
      tolerations:
        - {key: CriticalAddonsOnly, operator: Exists}
        - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: DoNotSchedule
          labelSelector:
            matchLabels: {k8s-app: kube-dns}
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
metadata: {name: kube-dns, namespace: kube-system}
spec:
  selector: {k8s-app: kube-dns}
  ports:
    - {port: 53, protocol: UDP}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: local-path-provisioner, namespace: kube-system}
spec:
  strategy:
    rollingUpdate: {maxUnavailable: 1}
  selector:
    matchLabels: {app: local-path-provisioner}
  template:
    metadata:
      labels: {app: local-path-provisioner}
    spec:
      priorityClassName: system-node-critical
      tolerations:
        - {key: CriticalAddonsOnly, operator: Exists}
        - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
      containers:
        - {name: local-path-provisioner, image: "busybox:stable"}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: metrics-server, namespace: kube-system}
spec:
  strategy:
    rollingUpdate: {maxUnavailable: 1}
  selector:
    matchLabels: {k8s-app: metrics-server}
  template:
    metadata:
      labels: {k8s-app: metrics-server}
    spec:
      priorityClassName: system-node-critical
      tolerations:
        - {key: CriticalAddonsOnly, operator: Exists}
        - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
      containers:
        - name: metrics-server
          image: busybox:stable
          command: [sh, -c, "echo ok >/tmp/readyz; trap exit TERM; httpd -f -p 10250 -h /tmp & wait"]
          readinessProbe:
            httpGet: {path: /readyz, port: 10250}
            periodSeconds: 2
          volumeMounts:
            - {name: tmp-dir, mountPath: /tmp}
      volumes:
        - {name: tmp-dir, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata: {name: metrics-server, namespace: kube-system}
spec:
  selector: {k8s-app: metrics-server}
  ports:
    - {port: 443, targetPort: 10250}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: traefik, namespace: kube-system}
spec:
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: traefik, app.kubernetes.io/instance: traefik-kube-system}
  template:
    metadata:
      labels: {app.kubernetes.io/name: traefik, app.kubernetes.io/instance: traefik-kube-system}
    spec:
      priorityClassName: system-cluster-critical
      tolerations:
        - {key: CriticalAddonsOnly, operator: Exists}
        - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
      containers:
        - name: traefik
          image: busybox:stable
          command: [sh, -c, "echo ok >/tmp/ping; trap exit TERM; httpd -f -p 8080 -h /tmp & wait"]
          readinessProbe:
            httpGet: {path: /ping, port: 8080}
            periodSeconds: 2
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: data, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata: {name: traefik, namespace: kube-system}
spec:
  selector: {app.kubernetes.io/name: traefik}
  ports:
    - {port: 80, targetPort: 8080}
---
apiVersion: batch/v1
kind: Job
metadata: {name: helm-install-traefik, namespace: kube-system}
spec:
  backoffLimit: 1000
  template:
    spec:
      restartPolicy: OnFailure
      containers:
        - {name: helm, image: "busybox:stable", command: ["true"], volumeMounts: [{name: tmp, mountPath: /tmp}]}
      volumes:
        - {name: tmp, emptyDir: {medium: Memory}}
